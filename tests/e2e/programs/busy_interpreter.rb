# frozen_string_literal: true

# Allocates in every state that the VM can be in.
require 'zlib'

Warning[:experimental] = false
def work(rounds) = Array.new(rounds) { |i| "#{'x' * 700}#{i}".to_sym.size }.sum

without_lock = Thread.new { loop { Zlib::Inflate.inflate(Zlib::Deflate.deflate('abc' * 50_000)) } }
threads = Array.new(3) { Thread.new { Array.new(20) { Fiber.new { Fiber.yield(work(100)) }.resume }.sum } }
20.times { ObjectSpace.define_finalizer(Object.new, proc { work(5) }) }
3.times { GC.compact && work(500) }
GC.auto_compact = true
work(5000)
GC.auto_compact = false
threads.each(&:join)
GC.stress = true
work(3)
GC.stress = false
def overflow(text) = overflow(text + '') # rubocop:disable Style/StringConcatenation
begin
  Fiber.new { overflow('x' * 700) }.resume
rescue SystemStackError
  work(1)
end
# Even unprofiled, a child can free that thread's buffer twice, and Ruby 3.4 can deadlock when a Ractor ends beside it.
without_lock.kill.join
Process.wait(fork { work(500) })
abort 'the child failed' unless Process.last_status.success?
Array.new(3) { Ractor.new { work(2000) } }.each { _1.respond_to?(:value) ? _1.value : _1.take }
at_exit { puts 'OK' if work(10).positive? }
