# frozen_string_literal: true

# Handles requests for a while and then idles. With the argument "leak", it keeps something from each.
def leak_body(kept)
  kept << ('y' * 20_000)
end

def render
  Array.new(20) { 'x' * 20_000 }.length
end

kept = []
400.times do
  render
  leak_body(kept) if ARGV[0] == 'leak'
  sleep 0.01
end
sleep 2
