#include "process.hpp"

#include <outbox/util/entropy.hpp>
#include <outbox/util/text.hpp>

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace support {

Process::Process(const std::vector<std::string>& command, const Environment& extra,
                 const std::optional<std::string>& input)
    : output_{memfd_create("output", MFD_CLOEXEC)} {
    std::vector<std::string> words{"env"};
    for (const auto& [name, value] : extra) words.push_back(outbox::util::cat(name, "=", value));
    words.insert(words.end(), command.begin(), command.end());
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (auto& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    const int in = input ? memfd_create("input", MFD_CLOEXEC) : eventfd(0, EFD_CLOEXEC);
    if (input && pwrite(in, input->data(), input->size(), 0) < 0) throw std::runtime_error{"cannot pass input"};
    pid_ = fork();
    if (pid_ == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(in, STDIN_FILENO);
        dup2(output_, STDOUT_FILENO);
        dup2(output_, STDERR_FILENO);
        close_range(3, ~0U, 0);
        execv("/usr/bin/env", arguments.data());
        _exit(127);
    }
    close(in);
    if (pid_ < 0) throw std::runtime_error{"cannot fork"};
}

Process::~Process() {
    signal(SIGKILL);
    wait();
    close(output_);
}

void Process::signal(int number) const {
    if (!status_) kill(pid_, number);
}

void Process::reap(int flags) {
    int status = 0;
    if (!status_ && waitpid(pid_, &status, flags) == pid_) {
        status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

int Process::wait() {
    reap(0);
    return status_.value_or(-1);
}

bool Process::running() {
    reap(WNOHANG);
    return !status_;
}

std::string Process::output() const { return read_file("/proc/self/fd/" + std::to_string(output_)); }

std::size_t Process::peak_memory() const {
    const auto status = read_file("/proc/" + std::to_string(pid_) + "/status");
    return std::stoull(status.substr(status.find("VmHWM:") + 6)) * 1024;
}

std::string run(const std::vector<std::string>& command, const Environment& extra, const std::string& input) {
    Process process{command, extra, input};
    if (process.wait() != 0) throw std::runtime_error{command.front() + " failed: " + process.output()};
    return process.output();
}

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr) throw std::runtime_error{std::string{name} + " is not set: run this through ./dev"};
    return value;
}

std::string read_file(const std::filesystem::path& path) {
    const std::ifstream file{path};
    if (!file) throw std::runtime_error{"cannot read " + path.string()};
    std::ostringstream text;
    text << file.rdbuf();
    return text.str();
}

std::string unique_name(const std::string& prefix) {
    return prefix + '_' + std::to_string(outbox::util::random_number() % 1'000'000'000'000);
}

}  // namespace support
