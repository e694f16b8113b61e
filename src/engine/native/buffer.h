#pragma once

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

}  // namespace brume::native
