#include <dlfcn.h>
#include <netdb.h>

#include <initializer_list>
#include <string_view>

/// In the tests, the name `several.test` has three loopback addresses.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
    const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
    if (name == nullptr || std::string_view{name} != "several.test") return real(name, service, hints, found);
    for (const auto* address : {"127.0.0.3", "127.0.0.2", "127.0.0.1"}) {
        if (const int error = real(address, service, hints, found); error != 0) return error;
        while (*found != nullptr) found = &(*found)->ai_next;
    }
    return 0;
}
