# frozen_string_literal: true

# Sends messages to itself over loopback, and never closes the copies that it keeps for resending.
require 'ffi-rzmq'

def publish(socket, payload)
  message = ZMQ::Message.new(payload)
  sent = ZMQ::Message.new
  sent.copy(message.pointer)
  socket.sendmsg(sent)
end

def reserve(bytes)
  LibZMQ.zmq_msg_init_size(FFI::MemoryPointer.new(ZMQ::Message.msg_size), bytes)
end

context = ZMQ::Context.new
pull = context.socket(ZMQ::PULL)
push = context.socket(ZMQ::PUSH)
pull.bind('tcp://127.0.0.1:*')
pull.getsockopt(ZMQ::LAST_ENDPOINT, endpoint = [])
push.connect(endpoint.first.delete("\0"))
payload = 'x' * 20_000
1000.times do
  publish(push, payload)
  pull.recv_string(+'')
  reserve(5000)
end
[push, pull].each(&:close)
context.terminate
