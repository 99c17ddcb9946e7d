// Runs each of its arguments. It imports C in order to be linked dynamically.
package main

import "C"

import (
	"os"
	"os/exec"
)

func main() {
	for _, program := range os.Args[1:] {
		command := exec.Command(program)
		command.Stdout, command.Stderr = os.Stdout, os.Stderr
		if command.Run() != nil {
			os.Exit(1)
		}
	}
}
