# frozen_string_literal: true

# Usage: ruby_dumps.rb BEFORE AFTER [untraced]. BEFORE holds 100 Message objects and AFTER 2,100, all kept by
# Mailbox::ALL. The first 100 are replaced in between, so that new objects take the addresses of old ones.
require 'objspace'
ObjectSpace.trace_object_allocations_start unless ARGV[2]

# Each holds one string.
class Message
  def initialize
    @body = 'x' * 100
  end
end

class Mailbox
  ALL = [] # rubocop:disable Style/MutableConstant
end

# Its instances get singleton classes and anonymous subclasses.
class Special
  attr_reader :nothing
end

def dump(path)
  GC.start
  File.open(path, 'w') { |file| ObjectSpace.dump_all(output: file) }
end

# dump_all writes these file names unescaped.
ODD = ['odd "name".rb', "two\nlines.rb", 'back\\', '", "line":7'].map do |name|
  eval('Special.new', binding, name) # rubocop:disable Style/EvalWithLocation
end
SINGLE = Special.new.extend(Comparable)
ANONYMOUS = [Class.new(Special).new].freeze
HOSTILE = [Object.const_set('Bräu', Class.new).new, "\e[31m\"needle\"\n"].freeze

100.times { Mailbox::ALL << Message.new }
dump ARGV[0]
Mailbox::ALL.clear
GC.start
2100.times { Mailbox::ALL << Message.new }
dump ARGV[1]
