#pragma once

#include <outbox/memory/backend.hpp>
#include <outbox/message/message.hpp>
#include <outbox/spi/backend.hpp>

#include <memory>
#include <span>
#include <vector>

namespace outbox::testing {

/// An empty, prepared store with its writer, so that one test can run on every backend.
class Store {
public:
    /// Rolls back unless committed.
    class Transaction {
    public:
        Transaction() = default;
        Transaction(const Transaction&) = delete;
        Transaction& operator=(const Transaction&) = delete;
        virtual ~Transaction() = default;

        virtual void enqueue(std::span<const Message> messages) = 0;
        virtual void schedule(std::span<const Deadline> deadlines) = 0;
        virtual void cancel(const Uuid& id) = 0;
        virtual void cancel_all(const std::string& name, const std::optional<Scope>& scope) = 0;
        virtual void reschedule(const Uuid& id, const Due& due) = 0;

        /// Returns the ids of all that was enqueued and scheduled.
        virtual std::vector<Uuid> commit() = 0;

        /// After the commit: how many messages were cancelled or rescheduled.
        std::size_t reached = 0;
    };

    Store() = default;
    Store(const Store&) = delete;
    Store& operator=(const Store&) = delete;
    virtual ~Store() = default;

    /// A backend on this store, as another process would have.
    virtual std::shared_ptr<OutboxBackend> connect() = 0;

    virtual std::unique_ptr<Transaction> begin(Duration dedup_window) = 0;
    std::unique_ptr<Transaction> begin() { return begin(std::chrono::hours{24}); }

    std::vector<Uuid> commit(const std::vector<Message>& messages, Duration dedup_window = std::chrono::hours{24}) {
        const auto transaction = begin(dedup_window);
        transaction->enqueue(messages);
        return transaction->commit();
    }

    std::vector<Uuid> schedule(const std::vector<Deadline>& deadlines) {
        const auto transaction = begin();
        transaction->schedule(deadlines);
        return transaction->commit();
    }

    /// Commits what `work` does, and returns `Transaction::reached`.
    std::size_t change(const std::function<void(Transaction&)>& work) {
        const auto transaction = begin();
        work(*transaction);
        transaction->commit();
        return transaction->reached;
    }
};

class MemoryStore final : public Store {
public:
    std::shared_ptr<OutboxBackend> connect() override { return backend_; }

    std::unique_ptr<Transaction> begin(Duration dedup_window) override {
        return std::make_unique<Open>(*backend_, dedup_window);
    }

private:
    class Open final : public Transaction {
    public:
        Open(MemoryBackend& backend, Duration window) : transaction_{backend}, window_{window} {}

        void enqueue(std::span<const Message> messages) override {
            for (const auto& message : messages) ids_.push_back(transaction_.enqueue(message, window_));
        }

        void schedule(std::span<const Deadline> deadlines) override {
            for (const auto& deadline : deadlines) ids_.push_back(transaction_.schedule(deadline));
        }
        void cancel(const Uuid& id) override { reached += transaction_.cancel(id) ? 1U : 0U; }
        void cancel_all(const std::string& name, const std::optional<Scope>& scope) override {
            reached += transaction_.cancel_all(name, scope);
        }
        void reschedule(const Uuid& id, const Due& due) override {
            reached += transaction_.reschedule(id, due) ? 1U : 0U;
        }

        std::vector<Uuid> commit() override {
            transaction_.commit();
            return ids_;
        }

    private:
        MemoryBackend::Transaction transaction_;
        Duration window_;
        std::vector<Uuid> ids_;
    };

    std::shared_ptr<MemoryBackend> backend_ = std::make_shared<MemoryBackend>();
};

}  // namespace outbox::testing
