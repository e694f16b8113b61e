#include "engine/native/buffer.h"

#include <atomic>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/error.h"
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

Buffer& Buffers::existing(const std::string& name) {
  const auto found = all_.find(name);
  if (found == all_.end()) fail("The engine has no buffer named {}.", name);
  return found->second;
}

Buffer& Buffers::of_type(const std::string& name, const TensorType& type) {
  const auto found = all_.find(name);
  return found != all_.end() && found->second.type() == type ? found->second : zeros(name, type);
}

Buffer& Buffers::zeros(const std::string& name, const TensorType& type) {
  const std::scoped_lock lock(mutex_);
  Buffer fresh(type);
  if (const auto old = all_.find(name); old != all_.end()) bytes_ -= old->second.type().bytes();
  bytes_ += type.bytes();
  return all_.insert_or_assign(name, std::move(fresh)).first->second;
}

const Buffers::Fetch& Buffers::streamed(const std::string& name) const {
  const auto found = streamed_.find(name);
  if (found == streamed_.end()) fail("The engine streams nothing named {}.", name);
  return found->second;
}

void Buffers::release(std::string_view prefix) {
  const auto has_prefix = [&](const auto& entry) { return entry.first.starts_with(prefix); };
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, buffer] : std::views::filter(all_, has_prefix)) bytes_ -= buffer.type().bytes();
  std::erase_if(all_, has_prefix);
  std::erase_if(streamed_, has_prefix);
}

std::map<std::string, Index> Buffers::sizes() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Index> sizes;
  for (const auto& [name, buffer] : all_) sizes[name] = buffer.type().bytes();
  return sizes;
}

}  // namespace brume::native
