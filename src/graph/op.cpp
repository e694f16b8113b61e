#include "graph/op.h"

namespace brume {
namespace {

Index product_of(const Shape& shape, Index first, Index end) {
  return element_count({shape.begin() + first, shape.begin() + end});
}

}  // namespace

MatMulSizes sizes_of(const op::MatMul& product, const Shape& a, const Shape& b) {
  const auto outer = [&](const Shape& shape, bool inner_leads) {
    return inner_leads ? product_of(shape, product.batch_axes + product.inner_axes, std::ssize(shape))
                       : product_of(shape, product.batch_axes, std::ssize(shape) - product.inner_axes);
  };
  const Index batch = product_of(a, 0, product.batch_axes);
  const Index m = outer(a, product.transpose_a);
  return {.batch = batch, .m = m, .n = outer(b, !product.transpose_b), .k = element_count(a) / (batch * m)};
}

NormSizes sizes_of(const op::Norm& norm, const Shape& x) {
  return {.samples = product_of(x, 0, norm.sample_axes),
          .positions = product_of(x, norm.sample_axes, std::ssize(x) - 1),
          .channels = x.back()};
}

}  // namespace brume
