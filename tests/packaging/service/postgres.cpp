#include "from_postgres.hpp"

int main() try { return relay_from_postgres(nullptr); } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
}
