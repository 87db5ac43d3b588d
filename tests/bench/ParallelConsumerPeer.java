// The reference of kafka-consume: Confluent's parallel-consumer, ordered by key.
// Arguments: brokers, topic, count, each handler's wait in microseconds, workers. Prints messages a second.

import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

public final class ParallelConsumerPeer {
    public static void main(String[] arguments) throws InterruptedException {
        final int count = Integer.parseInt(arguments[2]);
        final int workers = Integer.parseInt(arguments[4]);
        // The first pass only gets the code compiled.
        consume(arguments[0], arguments[1], Math.min(count, 300_000), 0, workers);
        System.out.println("rate " + consume(arguments[0], arguments[1], count, Long.parseLong(arguments[3]), workers));
        System.exit(0);
    }

    /** From the first handler to the last. Throws if a key's messages are repeated or out of order. */
    private static double consume(String brokers, String topic, int count, long wait, int workers)
            throws InterruptedException {
        final Map<String, Object> settings = Map.of(
                "bootstrap.servers", brokers, "group.id", UUID.randomUUID().toString(), "enable.auto.commit", false,
                "auto.offset.reset", "earliest", "isolation.level", "read_committed",
                "max.poll.records", 10_000);
        final ParallelStreamProcessor<String, byte[]> processor = ParallelStreamProcessor.createEosStreamProcessor(
                ParallelConsumerOptions.<String, byte[]>builder()
                        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                        .maxConcurrency(workers)
                        .messageBufferSize(20_000)
                        .batchSize(wait > 0 ? 1 : 1000)
                        .consumer(new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer()))
                        .build());
        final Map<String, Long> latest = new ConcurrentHashMap<>();
        final CountDownLatch left = new CountDownLatch(count);
        final AtomicLong start = new AtomicLong();
        final AtomicBoolean wrong = new AtomicBoolean();
        processor.subscribe(List.of(topic));
        processor.poll(context -> context.forEach(record -> {
            if (start.get() == 0) start.compareAndSet(0, System.nanoTime());
            if (wait > 0) LockSupport.parkNanos(wait * 1000);
            final long number = numberOf(record.value());
            final Long before = latest.put(record.key(), number);
            if (before != null && before >= number) wrong.set(true);
            left.countDown();
        }));
        final boolean complete = left.await(10, TimeUnit.MINUTES);
        final double seconds = (System.nanoTime() - start.get()) / 1e9;
        processor.closeDontDrainFirst();
        if (!complete || wrong.get()) throw new IllegalStateException("messages are missing, repeated or out of order");
        return count / seconds;
    }

    /** A payload starts with {"number": and its number. */
    private static long numberOf(byte[] payload) {
        final String start = new String(payload, 10, 12, StandardCharsets.ISO_8859_1);
        return Long.parseLong(start, 0, start.indexOf(','), 10);
    }
}
