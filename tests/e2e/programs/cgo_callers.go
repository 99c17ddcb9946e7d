// Allocates in C from many kinds of Go stack. Each allocation has a size of its own, and for each the program prints
// that size and the stack that Go itself sees, innermost first.
package main

/*
#include <stdlib.h>
void *plain(size_t size);
void *through_rbx(size_t size);
void *after_callback(size_t size);
void *without_tables(size_t size);
void call_back(size_t size);
void call_back_from_thread(size_t size);
*/
import "C"

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
)

func tell(size int) {
	addresses := make([]uintptr, 4096)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	words := []string{fmt.Sprint(size)}
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		words = append(words, fmt.Sprintf("%s:%d", frame.Function, frame.Line))
	}
	fmt.Println(strings.Join(words, " "))
}

// An argument of a call to C, so that both have one line.
//
//go:noinline
func told(size int, tells bool) C.size_t {
	if tells {
		tell(size)
	}
	return C.size_t(size)
}

//go:noinline
func grab(size int, tells bool) {
	C.plain(told(size, tells))
}

// These two have frames of one size, so the stacks differ only in a return address.
//
//go:noinline
func left(tells bool) { grab(7001, tells) }

//go:noinline
func right(tells bool) { grab(7002, tells) }

//go:noinline
func descend(depth int, then func()) {
	if depth == 0 {
		then()
	} else {
		descend(depth-1, then)
	}
}

//export growStack
func growStack() {
	descend(20000, runtime.GC)
}

//export calledBack
func calledBack(size C.size_t) {
	descend(300, func() { grab(int(size), true) })
}

//go:noinline
func unusual() {
	C.malloc(told(7003, true))
	C.through_rbx(told(7004, true))
	C.without_tables(told(7005, true))
	C.after_callback(told(7006, true))
	C.call_back(7007)
	C.call_back_from_thread(7008)
	descend(5000, func() { grab(7009, false) })
}

var group sync.WaitGroup

//go:noinline
func start(work func()) {
	group.Add(1)
	go func() {
		work()
		group.Done()
	}()
}

func main() {
	for worker := 0; worker < 8; worker++ {
		tells := worker == 0
		start(func() {
			for round := 0; round < 500; round++ {
				left(tells && round == 0)
				right(tells && round == 0)
				// The stack grows, and a collection shrinks it again.
				if round%100 == 50 {
					growStack()
				}
				runtime.Gosched()
			}
		})
	}
	start(unusual)
	group.Wait()
}
