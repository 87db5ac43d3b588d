#pragma once

#include <outbox/postgres/backend.hpp>
#include <outbox/postgres/inbox.hpp>
#include <outbox/postgres/schema.hpp>
#include <outbox/postgres/statement.hpp>
#include <outbox/postgres/writer.hpp>
