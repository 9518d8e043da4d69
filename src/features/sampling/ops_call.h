#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/ops.h"
#include "core/error.h"
#include "core/recent.h"
#include "core/threads.h"
#include "features/sampling/ops_windows.h"
#include "runtime/function.h"

namespace cnnscope::ops {

using Operands = std::span<const build::Expr>;

/// One call of an operator. Planning costs more than running on a small array, so plans are kept
/// under a key that holds all that they depend on. Weights are operands, and are never kept.
class OperatorCall {
 public:
  OperatorCall(std::string_view name, int threads, std::initializer_list<const Tensor*> operands,
               const Tensor& bias = {})
      : name_(name), threads_(threads) {
    key_.reserve(512);
    operands_.reserve(operands.size() + 1);
    for (const Tensor* operand : operands) operands_.push_back(*operand);
    if (bias) operands_.push_back(bias);
    with(name, std::ssize(operands_));
    for (const Tensor& operand : operands_) {
      with(static_cast<int64_t>(operand.type()), operand.shape());
    }
  }

  template <class... Settings>
  OperatorCall& with(const Settings&... settings) {
    (add(settings), ...);
    return *this;
  }

  /// `define` may depend only on the operands' shapes and on what was passed to with().
  template <class Define>
  Tensor result(const Define& define) const {
    return within(name_, [&] {
      const ThreadScope scope(threads_);
      const auto make = [&] { return plan([&](Operands in) { return std::vector{define(in)}; }); };
      Tensor result;
      plans().get(key_, make)->stream(operands_, [&](size_t, const Tensor& y) { result = y; });
      // With factors of 1 the result is the input itself, which the caller may go on to change.
      return result.data() == operands_[0].data() ? Tensor(result.shape(), result.values())
                                                  : std::move(result);
    });
  }

 private:
  using PlanPtr = std::shared_ptr<const Plan>;

  static Recent<std::string, PlanPtr>& plans() {
    static Recent<std::string, PlanPtr> recent(64);
    return recent;
  }

  PlanPtr plan(const Definition& define) const {
    std::vector<Shape> shapes;
    std::vector<DType> types;
    for (const Tensor& operand : operands_) {
      shapes.push_back(operand.shape());
      types.push_back(operand.type());
    }
    spatial_rank(shapes[0]);
    if (types[0] != DType::float32) fail<UsageError>("the input must be float32");
    return plan_function(shapes, define, types);
  }

  void add(int64_t number) { key_.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void add(std::string_view text) {
    add(std::ssize(text));
    key_ += text;
  }
  void add(const Shape& numbers) {
    add(std::ssize(numbers));
    for (const int64_t number : numbers) add(number);
  }
  void add(const Padding& p) { with(static_cast<int64_t>(p.rule), p.before, p.after); }
  void add(const ConvOptions& o) { with(o.strides, o.padding, o.dilation, o.groups); }
  void add(const PoolOptions& o) {
    with(o.size, o.strides, o.padding, o.dilation, o.ceil, o.count_padding);
  }
  void add(const UpsampleOptions& o) { with(o.size, o.axes, std::string_view(o.interpolation)); }

  std::string_view name_;
  int threads_;
  std::string key_;
  std::vector<Tensor> operands_;
};

}  // namespace cnnscope::ops
