// Keeps direct buffers. For each size it prints the stack that the JVM itself sees, and then it waits for a line.
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

public class Buffers {
    static final List<ByteBuffer> kept = new ArrayList<>();

    static void keep(int size) {
        StringBuilder line = new StringBuilder().append(size);
        for (StackTraceElement frame : new Throwable().getStackTrace())
            line.append(' ').append(frame.getClassName()).append('.').append(frame.getMethodName());
        System.out.println(line);
        kept.add(ByteBuffer.allocateDirect(size));
    }

    static void recurse(int depth) {
        if (depth > 0)
            recurse(depth - 1);
        else
            keep(70000008);
    }

    public static void main(String[] arguments) throws Exception {
        recurse(5);
        keep(70000016);
        System.out.println("READY");
        System.in.read();
    }
}
