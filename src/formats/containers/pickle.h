#pragma once

#include <deque>
#include <vector>

#include "base/files.h"

namespace brume {

// What a Python pickle describes, as inert values. Nothing is imported or called: a call is only noted down.
class Pickle {
 public:
  enum class Kind : std::uint8_t {
    Other,       // None, floats and huge integers, which no tensor needs
    Integer,     // booleans too
    Text,        // bytes too
    List,        // tuples and sets too
    Dictionary,  // its items are keys and values in turn
    Global,      // its items are the texts of a module and a name
    Call,        // its items are what is called and the List of arguments
    Persistent,  // its item is the id of something that is stored outside the pickle
  };

  // Values may share their items, and may hold themselves.
  struct Value {
    Kind kind = Kind::Other;
    Index integer = 0;
    std::string_view text;
    std::vector<const Value*> items;

    [[nodiscard]] std::string global_name() const;  // "module.name", or empty for another kind
  };

  // Takes one pickle from the front of `bytes`, which must outlive it. An InputError names `file` if the
  // pickle is damaged or holds millions of values.
  Pickle(std::string_view& bytes, const Path& file);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const Value& root() const { return *root_; }
  [[nodiscard]] const std::deque<Value>& values() const { return values_; }

 private:
  std::deque<Value> values_;
  const Value* root_;
};

}  // namespace brume
