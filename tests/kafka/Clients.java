import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Kafka's own clients, for tests/src/kafka.rs. Each line in is a command, and an empty line out ends its answer. */
public final class Clients {
    private static final long FIRST_TIME_MS = 1_700_000_000_000L;

    private final String servers;
    private final Admin admin;
    private final Map<String, KafkaProducer<byte[], byte[]>> transactions = new HashMap<>();

    private Clients(String servers) {
        this.servers = servers;
        admin = Admin.create(Map.of("bootstrap.servers", servers));
    }

    public static void main(String[] arguments) throws Exception {
        var clients = new Clients(arguments[0]);
        var input = new BufferedReader(new InputStreamReader(System.in, ISO_8859_1));
        try {
            for (String line; (line = input.readLine()) != null; System.out.println()) {
                clients.obey(line.split(" "));
            }
        } catch (Exception error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private void obey(String[] words) throws Exception {
        String name = words[1];
        switch (words[0]) {
            case "topic" -> {
                var topic = new NewTopic(name, Integer.parseInt(words[2]), (short) 1).configs(options(words, 3));
                admin.createTopics(List.of(topic)).all().get();
                awaitLeaders(name, Integer.parseInt(words[2]));
            }
            case "grow" -> {
                admin.createPartitions(Map.of(name, NewPartitions.increaseTo(Integer.parseInt(words[2])))).all().get();
                awaitLeaders(name, Integer.parseInt(words[2]));
            }
            case "drop" -> admin.deleteTopics(List.of(name)).all().get();
            case "topics" -> admin.listTopics().names().get().stream().filter(name::equals).forEach(System.out::println);
            case "move" -> move(new TopicPartition(name, Integer.parseInt(words[2])), Integer.parseInt(words[3]));
            case "expire" -> {
                var before = RecordsToDelete.beforeOffset(Long.parseLong(words[2]));
                admin.deleteRecords(Map.of(new TopicPartition(name, 0), before)).all().get();
            }
            case "scram" -> {
                for (var mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
                    var user = new UserScramCredentialUpsertion(name, new ScramCredentialInfo(mechanism, 4096), words[2]);
                    admin.alterUserScramCredentials(List.of(user)).all().get();
                }
            }
            case "offsets" -> admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get()
                    .forEach((partition, offset) -> System.out.println(partition + " " + offset.offset()));
            case "commit" -> {
                var offset = new OffsetAndMetadata(Long.parseLong(words[3]));
                admin.alterConsumerGroupOffsets(name, Map.of(new TopicPartition(words[2], 0), offset)).all().get();
            }
            case "members" -> admin.describeConsumerGroups(List.of(name)).all().get().get(name).members()
                    .forEach(one -> System.out.println(one.consumerId() + " " + one.assignment().topicPartitions().size()));
            case "produce" -> {
                try (var producer = producer(options(words, 3))) {
                    send(producer, name, words[2]);
                }
            }
            case "begin" -> {
                var producer = transactions.computeIfAbsent(name, id -> {
                    var made = producer(Map.of("transactional.id", id));
                    made.initTransactions();
                    return made;
                });
                producer.beginTransaction();
                send(producer, words[2], words[3]);
            }
            case "end" -> transactions.get(name).commitTransaction();
            case "abort" -> transactions.get(name).abortTransaction();
            case "stored" -> System.out.println(awaitLeaders(name, Integer.parseInt(words[2])));
            case "consume" -> consume(name);
            default -> throw new IllegalArgumentException(words[0]);
        }
    }

    private static Map<String, String> options(String[] words, int first) {
        var options = new HashMap<String, String>();
        Arrays.stream(words).skip(first).map(word -> word.split("=")).forEach(pair -> options.put(pair[0], pair[1]));
        return options;
    }

    /** Gives the sum of the partitions' ends. */
    private long awaitLeaders(String topic, int count) throws Exception {
        var partitions = new HashMap<TopicPartition, OffsetSpec>();
        IntStream.range(0, count).forEach(index -> partitions.put(new TopicPartition(topic, index), OffsetSpec.latest()));
        for (int attempt = 1; ; attempt++) {
            try {
                return admin.listOffsets(partitions).all().get().values().stream().mapToLong(end -> end.offset()).sum();
            } catch (ExecutionException error) {
                // A broker hears of a new topic a moment after the controller has made it.
                if (attempt == 100) {
                    throw error;
                }
                Thread.sleep(100);
            }
        }
    }

    private void move(TopicPartition partition, int broker) throws Exception {
        var target = Optional.of(new NewPartitionReassignment(List.of(broker)));
        admin.alterPartitionReassignments(Map.of(partition, target)).all().get();
        while (!admin.listPartitionReassignments().reassignments().get().isEmpty()) {
            Thread.sleep(50);
        }
    }

    private KafkaProducer<byte[], byte[]> producer(Map<String, String> options) {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", servers, "linger.ms", "20"));
        settings.putAll(options);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    /** A line is a value, after a key and a tab if it has a key. Those without one go to the partitions in turn. */
    private static void send(KafkaProducer<byte[], byte[]> producer, String topic, String file) throws Exception {
        int partitions = producer.partitionsFor(topic).size();
        try (var lines = Files.newBufferedReader(Path.of(file), ISO_8859_1)) {
            int index = 0;
            for (String line; (line = lines.readLine()) != null; index++) {
                int tab = line.indexOf('\t');
                byte[] key = tab < 0 ? null : line.substring(0, tab).getBytes(ISO_8859_1);
                byte[] value = tab == line.length() - 1 ? null : line.substring(tab + 1).getBytes(ISO_8859_1);
                var record = new ProducerRecord<>(topic, tab < 0 ? index % partitions : null, FIRST_TIME_MS + index, key, value);
                record.headers().add("trace", null);
                producer.send(record, (stored, error) -> {
                    if (error != null) {
                        error.printStackTrace();
                        Runtime.getRuntime().halt(1);
                    }
                });
            }
        }
        producer.flush();
    }

    private void consume(String topic) {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "fetch.max.wait.ms", "20");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var all = consumer.partitionsFor(topic).stream().map(one -> new TopicPartition(topic, one.partition())).toList();
            consumer.assign(all);
            consumer.seekToBeginning(all);
            var ends = consumer.endOffsets(all);
            while (all.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    var id = record.headers().lastHeader("edgebus-id");
                    System.out.println(String.join(" ", "" + record.partition(), encode(record.key()),
                            encode(id == null ? null : id.value()), encode(record.value())));
                }
            }
        }
    }

    private static String encode(byte[] bytes) {
        return bytes == null ? "" : Base64.getEncoder().encodeToString(bytes);
    }
}
