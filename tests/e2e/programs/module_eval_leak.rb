# frozen_string_literal: true

# Appends methods to a module for ever. Their instruction sequences are native memory that ObjectSpace does not count.
module Templates; end

def render(number)
  Templates.module_eval("def template_#{number}(a) = [#{'a + 1, ' * 30}]", __FILE__, __LINE__)
end

5000.times { render(_1) }
