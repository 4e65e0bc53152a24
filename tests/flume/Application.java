import org.apache.log4j.LogManager;
import org.apache.log4j.Logger;

/** An application that knows only Log4j. It logs each of its arguments, and exits. */
public final class Application {
    private Application() {}

    public static void main(String[] messages) {
        try {
            for (String message : messages) {
                Logger.getLogger("com.example.Application").info(message);
            }
        } finally {
            LogManager.shutdown();
        }
    }
}
