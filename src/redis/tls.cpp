#include "transport.hpp"

#ifdef OUTBOX_REDIS_TLS

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <spdlog/fmt/fmt.h>

#include <array>

namespace outbox::redis {
namespace {

std::string openssl_error() {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return reason != nullptr ? reason : "it cannot be read";
}

/// OpenSSL works on buffers in memory, and the socket underneath does all the waiting.
class Tls final : public Transport {
public:
    Tls(SSL_CTX* context, std::unique_ptr<Transport> socket, const std::string& name, Duration timeout,
        const std::stop_token& stop)
        : socket_{std::move(socket)}, timeout_{timeout}, ssl_{SSL_new(context), SSL_free} {
        if (!ssl_) throw StoreError{"Redis TLS: out of memory"};
        SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), name.c_str()) != 1) {
            if (SSL_set1_host(ssl_.get(), name.c_str()) != 1) throw StoreError{"Redis TLS: not a host name"};
            SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                     const_cast<char*>(name.c_str()));
        }
        if (drive([&] { return SSL_connect(ssl_.get()); }, std::chrono::steady_clock::now() + timeout, stop) == 0) {
            throw StoreError{"Redis TLS: no handshake within connect_timeout"};
        }
    }

    void write(std::string_view bytes, Duration timeout, const std::stop_token& stop) override {
        timeout_ = timeout;
        while (!bytes.empty()) {
            const auto size = static_cast<int>(std::min<std::size_t>(bytes.size(), 65536));
            const auto written = drive([&] { return SSL_write(ssl_.get(), bytes.data(), size); },
                                       std::chrono::steady_clock::now() + timeout, stop);
            if (written == 0) throw StoreError{"Redis TLS: timed out"};
            bytes.remove_prefix(written);
        }
    }

    std::size_t read(std::span<char> into, Cutoff deadline, const std::stop_token& stop) override {
        return drive([&] { return SSL_read(ssl_.get(), into.data(), static_cast<int>(into.size())); }, deadline, stop);
    }

private:
    /// Repeats the operation while it needs more input. Returns its result, or 0 at the deadline.
    template <class Operation>
    std::size_t drive(const Operation& operation, Cutoff deadline, const std::stop_token& stop) {
        while (true) {
            ERR_clear_error();
            const int result = operation();
            if (result <= 0 && SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_READ) {
                const auto verdict = SSL_get_verify_result(ssl_.get());
                throw StoreError{"Redis TLS: " +
                                 (verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : openssl_error())};
            }
            for (int size = 0; (size = BIO_read(SSL_get_wbio(ssl_.get()), buffer_.data(), buffer_size)) > 0;) {
                socket_->write({buffer_.data(), static_cast<std::size_t>(size)}, timeout_, stop);
            }
            if (result > 0) return static_cast<std::size_t>(result);
            const auto size = socket_->read(buffer_, deadline, stop);
            if (size == 0) return 0;
            BIO_write(SSL_get_rbio(ssl_.get()), buffer_.data(), static_cast<int>(size));
        }
    }

    static constexpr int buffer_size = 65536;

    std::unique_ptr<Transport> socket_;
    Duration timeout_;
    std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
    std::array<char, buffer_size> buffer_{};
};

}  // namespace

TlsContext::TlsContext(const RedisTls& options) : server_name_{options.server_name} {
    auto* context = SSL_CTX_new(TLS_client_method());
    context_.reset(context, SSL_CTX_free);
    const auto check = [](int result, std::string_view field) {
        if (result != 1) throw ConfigError{fmt::format("{}: {}", field, openssl_error())};
    };
    check(context != nullptr ? 1 : 0, "tls");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    check(options.ca_file.empty() ? SSL_CTX_set_default_verify_paths(context)
                                  : SSL_CTX_load_verify_locations(context, options.ca_file.c_str(), nullptr),
          "tls.ca_file");
    if (options.certificate_file.empty() && options.key_file.empty()) return;
    check(SSL_CTX_use_certificate_chain_file(context, options.certificate_file.c_str()), "tls.certificate_file");
    check(SSL_CTX_use_PrivateKey_file(context, options.key_file.c_str(), SSL_FILETYPE_PEM), "tls.key_file");
}

std::unique_ptr<Transport> TlsContext::secure(std::unique_ptr<Transport> socket, const std::string& host,
                                              Duration timeout, const std::stop_token& stop) const {
    return std::make_unique<Tls>(static_cast<SSL_CTX*>(context_.get()), std::move(socket),
                                 server_name_.empty() ? host : server_name_, timeout, stop);
}

}  // namespace outbox::redis

#else

namespace outbox::redis {

TlsContext::TlsContext(const RedisTls& /*options*/) {
    throw ConfigError{"rediss:// needs outbox to be built with OpenSSL"};
}

std::unique_ptr<Transport> TlsContext::secure(std::unique_ptr<Transport> /*socket*/, const std::string& /*host*/,
                                              Duration /*timeout*/, const std::stop_token& /*stop*/) const {
    throw ConfigError{"rediss:// needs outbox to be built with OpenSSL"};
}

}  // namespace outbox::redis

#endif
