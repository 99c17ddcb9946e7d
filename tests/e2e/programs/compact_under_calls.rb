# frozen_string_literal: true

# Compacts the heap while other threads allocate without the GVL, from code that is new each time.
require 'fiddle'

STRDUP = Fiddle::Function.new(Fiddle::Handle::DEFAULT['strdup'], [Fiddle::TYPE_VOIDP], Fiddle::TYPE_UINTPTR_T)
TEXT = Fiddle::Pointer["#{'x' * 7000}\0"]
done = false
threads = Array.new(3) do
  Thread.new { eval('20.times { Fiddle.free(STRDUP.call(TEXT)) }', nil, __FILE__, __LINE__) until done }
end
Integer(ARGV[0]).times do
  GC.compact
  sleep 0.002
end
done = true
threads.each(&:join)
puts 'OK'
