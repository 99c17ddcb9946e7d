# frozen_string_literal: true

# Allocates blocks of distinct sizes from many kinds of frames, and prints each size with Ruby's own backtrace.
require 'fiddle'
require 'json'

SIZES = (700_001..).step(2).first(1000)
FOUND = [] # rubocop:disable Style/MutableConstant

def probe
  size = SIZES.shift
  FOUND << [size, [Fiddle.free(Fiddle.malloc(size)), caller_locations(0)].last]
end

# Fiddle::Function releases the GVL.
MALLOC = Fiddle::Function.new(Fiddle::Handle::DEFAULT['malloc'], [Fiddle::TYPE_SIZE_T], Fiddle::TYPE_UINTPTR_T)
def probe_without_gvl(size = SIZES.shift) = FOUND << [size, [Fiddle.free(MALLOC.call(size)), caller_locations(0)].last]

def größe_日本語 = probe
def recurse(depth) = depth.zero? ? probe : [1].each { recurse(depth - 1) }

# Reached from the loop with no C method between.
class Key
  def hash = probe.size
  define_method(:defined) { probe }
end

probe
probe_without_gvl
größe_日本語
recurse(40)
{ Key.new => 1 }.clear
Key.new.defined
Thread.new { probe }.join
fiber = Fiber.new { loop { Fiber.yield(probe) } }
3.times { fiber.resume && probe }
Enumerator.new { |out| out << probe }.next
catch(:done) { throw :done, probe }

# New code takes the addresses of old code, also while a collection is under way.
300.times do |i|
  GC.start(immediate_mark: false, immediate_sweep: false) if (i % 20).zero?
  GC.compact if (i % 100).zero?
  holder = Module.new
  holder.module_eval("def self.m#{i} = probe", "généré#{i}.rb", 1) # rubocop:disable Style/EvalWithLocation
  holder.send(:"m#{i}")
end

FOUND.each do |size, locations|
  # A C method has its caller's place, and comes before it.
  places = locations.reject { _1.path.nil? || _1.path.start_with?('<internal:') }
                    .reject { _1.base_label.match?(/\A(each|catch|times|loop)\z/) }
  puts JSON.generate([size, places.reverse.map { [_1.label.sub(/[A-Z][\w:]*[#.]/, ''), _1.path, _1.lineno] }])
end
