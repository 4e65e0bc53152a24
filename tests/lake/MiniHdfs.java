import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.SequenceFile;

/**
 * A real HDFS on loopback. It takes one command a line, ends each answer with an empty line, and
 * stops when its input does. The arguments are a folder and the number of namenodes.
 */
public final class MiniHdfs {
    private final Configuration settings = new Configuration();
    private final MiniDFSCluster cluster;
    private int active;

    private MiniHdfs(File folder, int namenodes) throws IOException {
        settings.set("dfs.namenode.safemode.extension", "0");
        settings.set("dfs.heartbeat.interval", "1s");
        settings.set("dfs.ha.tail-edits.period", "1s");
        settings.set("dfs.client.failover.sleep.base.millis", "100");
        // Or else closing a file often waits 400 ms for the datanode to report its block.
        settings.set("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", "10");
        settings.set("dfs.client.block.write.locateFollowingBlock.retries", "11");
        MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(settings, folder).numDataNodes(1);
        cluster = (namenodes > 1 ? builder.nnTopology(MiniDFSNNTopology.simpleHATopology()) : builder).build();
        cluster.waitActive();
        if (namenodes > 1) {
            cluster.transitionToActive(active);
        }
        files().setPermission(new Path("/"), FsPermission.valueOf("drwxrwxrwx"));
    }

    public static void main(String[] arguments) throws IOException {
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            MiniHdfs hdfs = new MiniHdfs(new File(arguments[0]), Integer.parseInt(arguments[1]));
            for (String line; (line = input.readLine()) != null; System.out.println()) {
                hdfs.obey(line.split(" ", 2));
            }
        } catch (IOException | RuntimeException error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private void obey(String[] words) throws IOException {
        switch (words[0]) {
            case "ports" -> {
                for (int index = 0; index < cluster.getNumNameNodes(); index++) {
                    int http = cluster.getNameNode(index).getHttpAddress().getPort();
                    System.out.println(cluster.getNameNodePort(index) + " " + http);
                }
            }
            case "list" -> list(new Path(words[1]));
            case "bytes" -> {
                try (var file = files().open(new Path(words[1]))) {
                    System.out.println("=" + Base64.getEncoder().encodeToString(file.readAllBytes()));
                }
            }
            case "records" -> records(new Path(words[1]));
            case "protect" -> files().setPermission(new Path(words[1]), FsPermission.valueOf("drwxr-xr-x"));
            case "safe-mode" -> cluster.getNameNodeRpc(active)
                    .setSafeMode(HdfsConstants.SafeModeAction.valueOf("SAFEMODE_" + words[1]), false);
            case "stop" -> cluster.shutdownNameNode(active);
            case "restart" -> {
                cluster.restartNameNode(active, true);
                cluster.restartDataNodes(true);
                cluster.waitActive();
            }
            case "fail-over" -> {
                cluster.transitionToStandby(active);
                active = 1 - active;
                cluster.transitionToActive(active);
            }
            default -> throw new IOException("unknown command " + words[0]);
        }
    }

    private FileSystem files() throws IOException {
        return cluster.getFileSystem(active);
    }

    private void list(Path folder) throws IOException {
        if (files().exists(folder)) {
            for (RemoteIterator<LocatedFileStatus> all = files().listFiles(folder, true); all.hasNext(); ) {
                System.out.println(all.next().getPath().toUri().getPath());
            }
        }
    }

    /** Reads in two halves, as two map tasks would, so that the sync markers are put to use. */
    private void records(Path relative) throws IOException {
        Path path = files().makeQualified(relative);
        long length = files().getFileStatus(path).getLen();
        LongWritable key = new LongWritable();
        BytesWritable value = new BytesWritable();
        for (long[] half : new long[][] {{0, length / 2}, {length / 2, length}}) {
            try (SequenceFile.Reader reader = new SequenceFile.Reader(settings, SequenceFile.Reader.file(path))) {
                if (half[0] > reader.getPosition()) {
                    reader.sync(half[0]);
                } else if (half[0] > 0) {
                    continue;
                }
                boolean isLast = length / 2 <= reader.getPosition() || half[0] > 0;
                for (long at = reader.getPosition(); reader.next(key, value); at = reader.getPosition()) {
                    if (!isLast && at >= half[1] && reader.syncSeen()) {
                        break;
                    }
                    System.out.println(key + " " + Base64.getEncoder().encodeToString(value.copyBytes()));
                }
            }
        }
    }
}
