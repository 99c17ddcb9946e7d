AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
  # Edits would change what these allocate, or on which line.
  Exclude: ['tests/bench/workloads/*', 'tests/e2e/programs/fiddle_leak.rb']

Metrics/MethodLength:
  Max: 15

# The tests' programs prove that other alphabets work.
Naming/AsciiIdentifiers:
  Exclude: ['tests/**/*']
Naming/MethodName:
  Exclude: ['tests/**/*']
