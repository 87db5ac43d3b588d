#pragma once

// The names alone, for a file that only passes these objects around. It includes nothing.

namespace outbox {

class CircuitBreaker;
class Clock;
class DeadLetters;
class Handlers;
class Observer;
class Outbox;
class OutboxBackend;
class Publisher;
class Scheduler;
class Source;
class Tracer;
struct Deadline;
struct Event;
struct Health;
struct Message;
struct OutboxOptions;
struct RouteOptions;
struct Uuid;

class KafkaPublisher;
class KafkaSource;
class PostgresBackend;
class PostgresWriter;
class RedisBackend;
class RedisWriter;

}  // namespace outbox
