#pragma once

#include <outbox/spi/ranges.hpp>
#include <outbox/util/bytes.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outbox::detail {

/// Finds the message whose handler ends the process. Does no I/O: the relay stores `note` with each checkpoint.
///
/// The note names the process that runs handlers, and a clean end takes the name out. So a successor can tell a crash,
/// and takes more care after each. Only a message that began alone is blamed.
class CrashGuard {
public:
    enum class Care : std::uint8_t {
        none,
        /// Few messages begin between two checkpoints, so that a crash leaves few in doubt.
        small_steps,
        /// One message runs at a time, and the note names it first.
        alone,
    };

    static bool is_note(std::string_view stored) { return stored.starts_with(tag); }

    /// `process` is not 0. Throws `FormatError`.
    CrashGuard(std::string_view stored, std::uint64_t process) : process_{process} {
        if (!is_note(stored)) return;
        util::ByteReader in{stored.substr(1)};
        const auto owner = in.varint();
        care_ = static_cast<Care>(std::min(in.varint(), static_cast<std::uint64_t>(Care::alone)));
        left_ = in.varint();
        const auto in_doubt = in.varint();
        const auto alone = static_cast<Position>(in.varint());
        suspect_ = static_cast<Position>(in.varint());
        crashes_ = static_cast<int>(in.varint());
        follows_crash_ = owner != 0 && owner != process;
        if (follows_crash_) take_more_care(in_doubt, alone);
    }

    [[nodiscard]] std::string note() const {
        if (!running_ && care_ == Care::none) return {};
        std::string out{tag};
        for (const std::uint64_t number : {running_ ? process_ : 0, static_cast<std::uint64_t>(care_), left_, in_doubt_,
                                           static_cast<std::uint64_t>(alone_), static_cast<std::uint64_t>(suspect_),
                                           static_cast<std::uint64_t>(crashes_)})
            util::put_varint(out, number);
        return out;
    }

    [[nodiscard]] bool follows_crash() const { return follows_crash_; }
    [[nodiscard]] Care care() const { return care_; }

    /// Whether the present care has lasted for as many messages as were in doubt.
    [[nodiscard]] bool served() const { return left_ == 0; }

    /// Each of these three must be stored before the handlers that it speaks of begin.
    void begin() { running_ = true; }

    void begin_step(std::uint64_t count, std::uint64_t still_running) {
        running_ = true;
        left_ -= std::min(left_, count);
        in_doubt_ = count + still_running;
    }

    void begin_alone(Position position) {
        begin_step(1, 0);
        alone_ = position;
    }

    /// The message that the note names, or 0.
    [[nodiscard]] Position alone() const { return alone_; }

    /// A message's handler has ended, and the process has not.
    void survive(Position position) {
        if (position != alone_) return;
        // If others had to go on beside it, they are in doubt now.
        if (alone_ == suspect_ || served() || in_doubt_ > 1) lower_care(Care::small_steps);
        alone_ = 0;
    }

    /// No handler is running, and none will begin.
    void end() {
        running_ = false;
        alone_ = 0;
    }

    /// Every message that was in doubt has been handled.
    void relax() { lower_care(Care::none); }

    /// If crashes have used up the message's attempts, returns their number and forgets the message.
    std::optional<int> convict(Position position, int attempts_left) {
        if (position != suspect_ || crashes_ < std::max(attempts_left, least_to_convict)) return std::nullopt;
        const int crashes = crashes_;
        lower_care(Care::small_steps);
        return crashes;
    }

private:
    void take_more_care(std::uint64_t in_doubt, Position alone) {
        if (care_ == Care::none) return lower_care(Care::small_steps);
        // The messages come in another order after a reload, hence the margins.
        left_ = std::max(care_ == Care::alone ? left_ : 0, (2 * in_doubt) + 8);
        care_ = Care::alone;
        if (alone == 0) return;
        crashes_ = alone == suspect_ ? crashes_ + 1 : 1;
        suspect_ = alone;
        left_ = most_ahead_of_a_suspect;
    }

    void lower_care(Care care) {
        care_ = care;
        left_ = care == Care::none ? 0 : most_between_checkpoints;
        alone_ = suspect_ = crashes_ = 0;
    }

    /// An exactly-once intent, which has the same place in a checkpoint, starts with its format's number.
    static constexpr std::string_view tag = "C";
    /// Another relay of the process may cause two crashes before it too runs its messages alone.
    static constexpr int least_to_convict = 3;
    static constexpr std::uint64_t most_between_checkpoints = 250'000;
    static constexpr std::uint64_t most_ahead_of_a_suspect = 32'768;

    std::uint64_t process_;
    bool follows_crash_ = false;
    bool running_ = false;
    Care care_ = Care::none;
    /// How many more messages need that care.
    std::uint64_t left_ = 0;
    /// How many messages may have begun and not be stored as finished.
    std::uint64_t in_doubt_ = 0;
    Position alone_ = 0;
    /// The message that was running alone at the last crash, and at how many in a row.
    Position suspect_ = 0;
    int crashes_ = 0;
};

}  // namespace outbox::detail
