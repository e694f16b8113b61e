#include "engine/native/buffer.h"

#include <atomic>
#include <tuple>

#include "engine/native/packing.h"
#include "engine/native/pages.h"

namespace brume::native {

Buffer::Buffer(const TensorType& type) : type_(type), elements_(allocate_pages(type.bytes())) {}

Index Buffer::bytes() const {
  return packing_ ? static_cast<Index>(packing_->packed.get_size()) : type_.bytes();
}

std::byte* Buffer::arranged(const std::shared_ptr<const Packing>& packing) {
  if (packing == packing_) return elements_.get();
  const auto convert = [&](const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
    std::shared_ptr<std::byte> converted = allocate_pages(static_cast<Index>(to.get_size()));
    reorder(from, elements_.get(), to, converted.get());
    elements_ = std::move(converted);
  };
  if (!packing || !packing_ || packing->plain != packing_->plain || packing->packed != packing_->packed) {
    if (packing_) convert(packing_->packed, packing_->plain);
    packing_ = nullptr;
    if (packing) convert(packing->plain, packing->packed);
  }
  packing_ = packing;
  return elements_.get();
}

void Buffer::take_back() {
  if (elements_.use_count() > 1) {
    std::shared_ptr<std::byte> own = allocate_pages(bytes());
    copy_bytes({elements_.get(), static_cast<std::size_t>(bytes())}, own.get());
    elements_ = std::move(own);
  }
  std::atomic_thread_fence(std::memory_order_acquire);  // after the last borrower's reads
}

void Buffer::assign(const Array& values) {
  take_back();
  copy_bytes(values.bytes(), arranged());
}

Array Buffer::lend() {
  std::ignore = arranged();
  return {type_, elements_};
}

Array Buffer::copy() const {
  if (!packing_) return Array::copy_of(type_, {elements_.get(), static_cast<std::size_t>(type_.bytes())});
  Array values(type_.dtype, type_.shape);
  reorder(packing_->packed, elements_.get(), packing_->plain, values.bytes().data());
  return values;
}

}  // namespace brume::native
