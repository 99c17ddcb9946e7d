# frozen_string_literal: true

# Lets a Ruby program read its own figures while heaptrack records it. When nothing records it, every figure is 0, no
# location is yielded, and no other library is loaded.
module Heaptrack
  # The link to heaptrack's library, which may arrive at any time by an attach.
  module Library
    # As in common/protocol/wire.h.
    QUESTIONS = { more: 0, totals: 1, locations: 2, clear: 3 }.freeze
    ANSWER_BYTES = 4096
    RTLD_NOLOAD = 4

    class << self
      # @return [Hash{Symbol => Fiddle::Function}, nil]
      def functions
        @functions ||= (bind if mapped?)
      end

      # @param question [Symbol]
      # @return [String] empty when nothing is being recorded
      def ask(question)
        return '' unless functions

        quietly do
          buffer = "\0".b * ANSWER_BYTES
          answer = ''.b
          while (length = functions[:ask].call(QUESTIONS.fetch(question), buffer)).positive?
            answer << buffer.unpack1("a#{length}")
            question = :more
          end
          answer.force_encoding(Encoding::UTF_8)
        end
      end

      # @return [Object] the block's value
      def quietly
        set_quiet = functions[:set_quiet]
        was_quiet = set_quiet.call(1)
        yield
      ensure
        set_quiet.call(was_quiet) if was_quiet
      end

      private

      # @return [Boolean]
      def mapped?
        File.binread('/proc/self/maps').match?(/memfd:heaptrack|libheaptrack_preload/)
      rescue SystemCallError
        false
      end

      # @return [Hash{Symbol => Fiddle::Function}]
      def bind
        require 'fiddle'
        handle = Fiddle::Handle.new('libheaptrack_preload.so', Fiddle::RTLD_LAZY | RTLD_NOLOAD)
        { ask: [[Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP], Fiddle::TYPE_SIZE_T],
          set_quiet: [[Fiddle::TYPE_INT], Fiddle::TYPE_INT],
          mark: [[Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOID] }.to_h do |name, types|
          [name, Fiddle::Function.new(handle["heaptrack_#{name}"], *types, need_gvl: true)]
        end
      end
    end
  end
  private_constant :Library

  class << self
    # @return [Boolean] whether heaptrack is recording this process with Ruby frames
    def recording?
      !Library.ask(:totals).empty?
    end

    # Yields each line that has allocated, the one with most live bytes first. Ages are those of freed blocks, in GC
    # generations.
    #
    # @param min_bytes [Integer] leaves out lines with fewer live bytes
    # @yieldparam location [String] "file:line", or "[native]" where no Ruby line was running
    # @yieldparam live_bytes [Integer]
    # @yieldparam allocations [Integer]
    # @yieldparam frees [Integer]
    # @yieldparam total_age [Integer]
    # @yieldparam longest_age [Integer]
    # @return [Enumerator, nil]
    def each(min_bytes = 0)
      return enum_for(:each, min_bytes) unless block_given?

      rows = quiet { Library.ask(:locations).b.each_line(chomp: true).map { parse(_1) }.sort_by { -_1[1] } }
      rows.each { |row| yield row if row[1] >= min_bytes }
      nil
    end

    # @return [Integer]
    def total_bytes_allocated = Library.ask(:totals).split[0].to_i

    # @return [Integer]
    def total_bytes_freed = Library.ask(:totals).split[1].to_i

    # Starts this module's figures afresh: they no longer count older blocks. The recording keeps everything.
    #
    # @return [nil]
    def clear
      Library.ask(:clear)
      nil
    end

    # Runs the block without recording this thread's allocations.
    #
    # @return [Object] the block's value
    def quiet(&block)
      Library.functions ? Library.quietly(&block) : yield
    end

    # Names this moment, for the timeline and for heaptrack-print's --from and --to.
    #
    # @param name [#to_s]
    # @return [nil]
    def mark(name)
      quiet { Library.functions[:mark].call("#{name}\0") } if Library.functions
      nil
    end

    private

    # @param line [String]
    # @return [Array(String, Integer, Integer, Integer, Integer, Integer)]
    def parse(line)
      *figures, location = line.split(/ /, 6)
      [location.force_encoding(Encoding::UTF_8), *figures.map(&:to_i)]
    end
  end
end
