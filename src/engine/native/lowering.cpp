#include "engine/native/lowering.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/overloaded.h"
#include "engine/native/pages.h"
#include "engine/native/purposes.h"
#include "graph/node_kinds.h"

namespace brume::native {
namespace {

constexpr int kLargestExpression = 40;

// Whether to compute it again for each use, rather than store it: reading it back would take as long.
bool is_cheap(const Expression& value) { return value.size <= 2; }

}  // namespace

Plan lower(const Graph& graph, const Target& target) {
  Plan plan{.name = graph.name()};
  Lowering(graph, target, plan).run();
  drop_idle_steps(plan);
  protect_inputs(plan);
  place_scratch(plan);
  return plan;
}

Lowering::Lowering(const Graph& graph, Target target, Plan& plan)
    : graph_(&graph), target_(std::move(target)), plan_(&plan) {}

void Lowering::run() {
  const std::vector<bool> live = graph_->live_nodes();
  std::map<int, Tensor> handles;  // any one for each live node
  for (const auto& [name, x] : graph_->outputs()) {
    published_.emplace(x, name);
    users_[x].insert(-1);
    handles[x.id()] = x;
  }
  for (int id = 0; id < std::ssize(live); ++id) {
    if (!live[id]) continue;
    for (const Tensor x : graph_->nodes()[id].operands) {
      users_[x].insert(id);
      handles[x.id()] = x;
    }
  }
  for (const auto& [id, handle] : handles) {
    id_ = id;
    results_.clear();
    for (int i = 0; i < std::ssize(handle.node().types); ++i) results_.emplace_back(handle.graph(), id, i);
    const std::size_t earlier_steps = plan_->steps.size();
    lower_node();
    for (const Tensor y : results_) settle(y);
    set_purposes(*this, results_[0], std::span(plan_->steps).subspan(earlier_steps));
  }
}

DType Lowering::held(DType dtype) const {
  return dtype == DType::BF16 && !target_.bfloat16 ? DType::F32 : dtype;
}

const std::set<int>& Lowering::users(Tensor x) const {
  static const std::set<int> none;
  const auto found = users_.find(x);
  return found == users_.end() ? none : found->second;
}

View Lowering::dense(Tensor x, DType dtype) {
  Expression::Ptr& value = values_.at(x);
  if (value->view && value->view->dtype == dtype && value->view->is_dense()) return *value->view;
  const View copy = plan_->add_scratch({dtype, x.shape()});
  add_store(*plan_, value, copy);
  // A converted weight is not kept for the backward pass: all of them together would be a second model.
  if (!value->view && size_of(dtype) >= size_of(x.dtype())) value = Expression::of(copy);
  return copy;
}

View Lowering::dense_as_stored(Tensor x) {
  const std::optional<View>& view = values_.at(x)->view;
  return view ? dense(x, view->dtype) : dense(x);
}

Slot* Lowering::packable_input(Tensor x, DType dtype) const {
  const std::optional<View>& view = values_.at(x)->view;
  if (!view || view->dtype != dtype || !view->is_dense()) return nullptr;
  for (; users(x).size() == 1; x = x.node().operands[0]) {
    const Node& node = x.node();
    if (const auto* input = std::get_if<op::Input>(&node.op))
      return input->constant ? &plan_->slots[view->slot] : nullptr;
    if (!is_conversion(node) && !is_any<op::Reshape>(node)) break;
  }
  return nullptr;
}

std::optional<std::string> Lowering::output_name(Tensor x) const {
  const auto found = published_.find(x);
  return found == published_.end() ? std::nullopt : std::optional(found->second);
}

bool Lowering::is_only_widened(Tensor x) const {
  if (users(x).size() != 1 || published_.contains(x)) return false;
  const int id = *users(x).begin();
  const Node& user = graph_->nodes()[id];
  if (is_any<op::Reshape>(user)) return is_only_widened({x.graph(), id, 0});
  return is_conversion(user) && user.types[0].dtype == DType::F32;
}

View Lowering::take_addend() {
  const Tensor y = results_[0];
  if (users(y).size() != 1 || is_output(y)) return {};
  const int id = *users(y).begin();
  const Node& user = graph_->nodes()[id];
  if (!is_map_of(user, Function::Add)) return {};
  const auto other = values_.find(user.operands[user.operands[0] == y ? 1 : 0]);
  if (other == values_.end() || !other->second->view || !other->second->view->is_dense()) return {};
  finished_sums_.emplace(id, y);
  return *other->second->view;
}

View Lowering::result(int output, DType dtype) {
  const View view = plan_->add_scratch({dtype, results_[output].shape()});
  set_result(output, Expression::of(view));
  return view;
}

void Lowering::sum_result(int output, const View& parts) {
  Shape shape = parts.shape;
  shape[0] = 1;
  add_reduction(*plan_, Reduction::Sum, Expression::of(parts), parts.shape,
                *result(output, DType::F32).reshaped(shape));
}

void Lowering::set_result(int output, Expression::Ptr value) { values_[results_[output]] = std::move(value); }

void Lowering::lower_node() {
  const Node& node = graph_->nodes()[id_];
  const Tensors& x = node.operands;
  const TensorType& type = node.types[0];
  const auto from_slot = [&](Slot slot) { set_result(0, Expression::of(plan_->add_slot(std::move(slot)))); };
  const auto from_table = [&](const Array& table) {
    from_slot({.kind = Slot::Kind::Table, .type = type, .table = table});
  };
  const auto pass_on = [&] {
    for (const Tensor y : results_) set_result(y.output(), values_.at(x[y.output()]));
  };
  std::visit(Overloaded{
                 [&](const op::Input& op) {
                   from_slot({.kind = op.streamed ? Slot::Kind::Streamed : Slot::Kind::Input,
                              .type = type,
                              .buffer = op.name});
                 },
                 [&](const op::Fill& op) { set_result(0, Expression::of(op.value, type.dtype)); },
                 [&](const op::Table& op) { from_table(op.values); },
                 [&](const op::Iota&) {
                   const Array table(type.dtype, type.shape);
                   std::ranges::iota(table.values<std::int32_t>(), 0);
                   from_table(table);
                 },
                 [&](const op::Map& op) { lower_map(op.function); },
                 [&](const op::Annotate&) { pass_on(); },
                 [&](const op::Barrier&) { pass_on(); },
                 [&](const op::Offload&) { lower_offload(); },
                 [&](const op::Reshape&) {
                   rearrange(0, [&](const View& view) { return view.reshaped(type.shape); });
                 },
                 [&](const op::Transpose& op) {
                   rearrange(0, [&](const View& view) { return view.transposed(op.order); });
                 },
                 [&](const op::Broadcast&) {
                   if (!values_.at(x[0])->arguments.empty()) store(x[0]);
                   rearrange(0, [&](const View& view) { return view.broadcast(type.shape); });
                 },
                 [&](const op::Split& op) {
                   for (Index begin = 0; const Tensor y : results_) {
                     rearrange(y.output(),
                               [&](const View& view) { return view.sliced(op.axis, begin, y.dim(op.axis)); });
                     begin += y.dim(op.axis);
                   }
                 },
                 [&](const op::Concat& op) { lower_concat(op.axis); },
                 [&](const op::Reduce& op) {
                   for (int i = 0; i < std::ssize(x); ++i)
                     add_reduction(*plan_, op.kind, values_.at(x[i]), x[i].shape(), result(i, type.dtype));
                 },
                 [&](const auto& op) {
                   lower(*this, op, x, results_);
                   // Where bfloat16 is forced on a processor that multiplies in float32, round as one that
                   // has it would.
                   const bool imitates = target_.bfloat16 && !target_.cpu.multiplies_bfloat16;
                   if (imitates && type.dtype == DType::BF16 && !is_only_widened(results_[0]))
                     store(results_[0]);
                 },
             },
             node.op);
}

void Lowering::lower_map(Function function) {
  const Tensor y = results_[0];
  std::vector<Expression::Ptr> arguments;
  for (const Tensor x : y.node().operands) arguments.push_back(values_.at(x));
  if (const auto sum = finished_sums_.find(id_); sum != finished_sums_.end())
    set_result(0, values_.at(sum->second));
  else if (function == Function::Convert && is_float(y.dtype()) && is_float(arguments[0]->dtype))
    set_result(0, arguments[0]);
  else
    set_result(0, Expression::of(function, std::move(arguments), y.dtype()));
}

void Lowering::lower_concat(int axis) {
  const Tensor y = results_[0];
  const View whole = result(0, held(y.dtype()));
  for (Index begin = 0; const Tensor x : y.node().operands) {
    add_store(*plan_, values_.at(x), whole.sliced(axis, begin, x.dim(axis)));
    begin += x.dim(axis);
  }
}

// All memory is the host's, so only a streamed input has anywhere to come from.
void Lowering::lower_offload() {
  const Expression::Ptr value = values_.at(results_[0].node().operands[0]);
  if (!value->view || plan_->slots[value->view->slot].kind != Slot::Kind::Streamed) {
    set_result(0, value);
    return;
  }
  const View to = result(0, value->view->dtype);
  plan_->steps.push_back(
      {{*value->view}, {to}, [to](const Frame& frame) { copy_bytes(frame.fetch().bytes(), frame.at(to)); }});
}

void Lowering::rearrange(int output, const Rearrangement& rearrangement) {
  const Tensor x = results_[output].node().operands[0];
  Expression::Ptr value = rearranged(values_.at(x), rearrangement);
  set_result(output, value ? value : rearranged(Expression::of(dense(x)), rearrangement));
}

void Lowering::store(Tensor x) { values_[x] = Expression::of(dense(x)); }

void Lowering::settle(Tensor x) {
  for (auto [at, end] = published_.equal_range(x); at != end; ++at) publish(at->second, x);
  const Expression& value = *values_.at(x);
  if (!is_cheap(value) && (users(x).size() > 1 || value.size > kLargestExpression)) store(x);
}

// The step that computes an output writes it straight to its buffer, where the layout allows.
void Lowering::publish(const std::string& name, Tensor x) {
  View view = dense(x, x.dtype());
  const Slot& source = plan_->slots[view.slot];
  if (source.kind != Slot::Kind::Scratch || source.type.bytes() != x.type().bytes()) {
    const View copy = plan_->add_scratch(x.type());
    add_store(*plan_, Expression::of(view), copy);
    view = copy;
  }
  plan_->slots[view.slot] = {.kind = Slot::Kind::Output, .type = x.type(), .buffer = name, .node = id_};
}

}  // namespace brume::native
