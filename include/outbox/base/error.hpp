#pragma once

#include <stdexcept>

namespace outbox {

/// The base of everything that the library throws. Delivery outcomes are values, not exceptions.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// An option is out of range or contradicts another, or what is stored. The text names the field.
class ConfigError : public Error {
public:
    using Error::Error;
};

/// A message was refused before anything was sent, so the caller's transaction is still usable.
class InvalidMessage : public Error {
public:
    using Error::Error;
};

/// The store could not be reached, or refused a call. A write that throws this may have been applied.
class StoreError : public Error {
public:
    using Error::Error;
};

/// The store is set up in a way that can lose what it acknowledged.
class DurabilityError : public Error {
public:
    using Error::Error;
};

/// Stored bytes are not in the format that this release writes.
class FormatError : public Error {
public:
    using Error::Error;
};

/// A call that the object's state does not allow, such as `start()` after `stop()`.
class LifecycleError : public Error {
public:
    using Error::Error;
};

}  // namespace outbox
