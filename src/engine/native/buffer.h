#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "engine/native/plan.h"

namespace brume::native {

// A named tensor of the engine. A constant weight stays in the layout that the last program wanted.
class Buffer {
 public:
  explicit Buffer(const TensorType& type);  // of zeros

  [[nodiscard]] const TensorType& type() const { return type_; }
  [[nodiscard]] Index bytes() const;

  // The elements in that layout; row-major if there is none.
  [[nodiscard]] std::byte* arranged(const std::shared_ptr<const Packing>& packing = {});

  void assign(const Array& values);  // of its own type
  [[nodiscard]] Array copy() const;

  // The elements themselves. Call take_back() before changing them: it moves to a copy if they are still out.
  [[nodiscard]] Array lend();
  void take_back();

 private:
  TensorType type_;
  std::shared_ptr<std::byte> elements_;
  std::shared_ptr<const Packing> packing_;
};

// All of an engine's buffers and streamed inputs, by name.
class Buffers {
 public:
  using Fetch = std::function<Array()>;

  Buffer& existing(const std::string& name);
  Buffer& of_type(const std::string& name, const TensorType& type);  // made afresh if it has another
  Buffer& zeros(const std::string& name, const TensorType& type);

  [[nodiscard]] const Fetch& streamed(const std::string& name) const;
  void set_streamed(const std::string& name, const Fetch& fetch) { streamed_[name] = fetch; }

  void release(std::string_view prefix);

  [[nodiscard]] Index bytes() const { return bytes_; }
  [[nodiscard]] std::map<std::string, Index> sizes() const;  // for any thread

 private:
  std::map<std::string, Buffer, std::less<>> all_;
  std::map<std::string, Fetch> streamed_;
  Index bytes_ = 0;           // of all
  mutable std::mutex mutex_;  // for sizes()
};

}  // namespace brume::native
