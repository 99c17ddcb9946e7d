# frozen_string_literal: true

# Allocates blocks of distinct sizes, each by a path that differs a little from the previous one. The same Ruby frames
# come back at the same addresses under other callers, other native frames and other code.
require 'fiddle'

# Each public method but `run` is one way to get a step deeper.
class Paths
  WAYS = %i[call call_elsewhere each_once map_once by_proc by_method by_escaped by_fiddle by_ensure].freeze
  RARE_WAYS = %i[by_fiber recurse by_eval].freeze

  def initialize
    @size = 10_000
    @path = [:call] * 6
    @random = Random.new(1)
  end

  def step(depth) = depth == @path.size ? String.new(capacity: @size += 1) : send(@path[depth], depth + 1)
  def call(depth) = step(depth)
  def call_elsewhere(depth) = step(depth)
  def each_once(depth) = [depth].each { |next_depth| step(next_depth) }
  def map_once(depth) = [depth].map { |next_depth| step(next_depth) }
  def by_proc(depth) = method(:step).to_proc.call(depth)
  define_method(:by_method) { |depth| step(depth) }
  def by_escaped(depth) = [step(depth), binding, step(depth)]
  def by_fiber(depth) = Fiber.new { step(depth) }.resume
  def recurse(depth, levels = 100) = levels.zero? ? step(depth) : recurse(depth, levels - 1)
  def by_eval(depth) = instance_eval("step(#{depth})", "made#{@size % 3}.rb") # rubocop:disable Style/EvalWithLocation

  def by_fiddle(depth)
    @callback ||= Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_VOID, [Fiddle::TYPE_INT]) { |deeper| step(deeper) }
    (@function ||= Fiddle::Function.new(@callback, [Fiddle::TYPE_INT], Fiddle::TYPE_VOID, need_gvl: true)).call(depth)
  end

  def by_ensure(depth)
    catch(:out) { throw :out }
  ensure
    step(depth)
  end

  def run
    one, other = Array.new(2) { @random.rand(@path.size) }
    if @random.rand < 0.5
      @path[one], @path[other] = @path[other], @path[one]
    else
      @path[one] = (@random.rand < 0.9 ? WAYS : RARE_WAYS).sample(random: @random)
    end
    step(0)
  end
end

paths = Paths.new
# A collection can interrupt compiled code, which changes the native stack. So they come at fixed points.
GC.disable
2100.times do |round|
  GC.start if (round % 100).zero?
  paths.run
end
