#include "runtime/rerun.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <set>

#include "core/shape.h"
#include "core/threads.h"
#include "graph/batching.h"
#include "graph/cone.h"
#include "graph/kinds.h"

namespace cnnscope {
namespace {

/// A convolution of at most this many positions is bound by reading its weights.
constexpr int64_t kFewRows = 4;
constexpr int64_t kHeadBatch = 48;

std::vector<ValueId> output_values(const Graph& graph) {
  std::vector<ValueId> values;
  values.reserve(graph.outputs.size());
  for (const NamedView& output : graph.outputs) values.push_back(output.view.value);
  return values;
}

Plan plan_of(Graph graph, Usage usage) {
  const auto shared = std::make_shared<const Graph>(std::move(graph));
  return {shared, input_values(*shared), output_values(*shared), {usage}};
}

/// Calls work(i) for each i from `first` to `end`. Threads take the next as they come free, since
/// parts differ in their cost.
void share_out(int64_t first, int64_t end, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = first;
  parallel_for(std::min<int64_t>(thread_count(), end - first), [&](int64_t) {
    for (int64_t i = next++; i < end; i = next++) work(i);
  });
}

}  // namespace

Rerun::Rerun(const GraphPtr& graph, std::vector<ValueId> changed, std::vector<ValueId> wanted,
             Options options)
    : graph_(graph),
      changed_(std::move(changed)),
      wanted_(std::move(wanted)),
      usage_(options.usage) {
  if (std::ranges::any_of(changed_, [&](ValueId id) { return (*graph)[id].constant != nullptr; })) {
    const auto opened = std::make_shared<Graph>(*graph);
    for (const ValueId id : changed_) opened->open_constant(id);
    graph_ = opened;
  }
  std::vector<bool> differs(graph->size());
  std::vector<bool> needed(graph->size());
  for (const ValueId id : wanted_) needed[id] = true;
  for (const ValueId id : changed_) differs[id] = true;
  for (ValueId id = graph->size() - 1; id >= 0; --id) {
    for (const ValueId input : (*graph)[id].inputs)
      needed[input] = needed[input] || (needed[id] && !differs[id]);
  }

  std::set<ValueId> read(wanted_.begin(), wanted_.end());
  std::set<ValueId> kept = read;
  kept.insert(changed_.begin(), changed_.end());
  for (ValueId id = 0; id < graph->size(); ++id) {
    const Node& node = (*graph)[id];
    if (differs[id] || !needed[id] ||
        std::ranges::none_of(node.inputs, [&](ValueId x) { return differs[x]; }))
      continue;
    differs[id] = true;
    stale_.push_back(id);
    read.insert(node.inputs.begin(), node.inputs.end());
    for (const ValueId input : node.inputs) {
      const bool is_around = options.in_parts && reads_around_change(*graph_, node);
      if (!(*graph_)[input].constant && (is_around || !differs[input])) kept.insert(input);
    }
  }
  given_ = changed_;
  std::ranges::copy_if(read, std::back_inserter(given_),
                       [&](ValueId id) { return !differs[id] && !(*graph)[id].constant; });
  kept_ = {kept.begin(), kept.end()};
  first_run_.emplace(graph, input_values(*graph), kept_, PlanOptions{usage_});
  later_run_.emplace(graph_, given_, wanted_, PlanOptions{usage_});
}

Rerun::Baseline Rerun::baseline(std::span<const Tensor> inputs) const {
  Baseline values;
  first_run_->stream(inputs, [&](size_t i, const Tensor& value) { values[kept_[i]] = value; });
  return values;
}

std::vector<Tensor> Rerun::run(const Baseline& baseline, const Change& change) const {
  return run_until(baseline, change, *later_run_, wanted_);
}

std::vector<Tensor> Rerun::run_until(const Baseline& baseline, const Change& change,
                                     const Plan& plan, std::span<const ValueId> wanted) const {
  std::vector<Tensor> inputs = change.values;
  if (change.part.empty()) {
    for (const ValueId id : std::span(given_).subspan(changed_.size()))
      inputs.push_back(baseline.at(id));
    return plan.run(inputs);
  }
  std::vector<Cone::Change> parts;
  for (const ValueId id : changed_)
    parts.push_back({id, parts.empty() ? change.part : whole_box((*graph_)[id].shape)});
  const auto end = std::ranges::upper_bound(stale_, std::ranges::max(wanted));
  Cone cone(*graph_, {stale_.begin(), end}, parts, wanted);
  for (const ValueId id : cone.earlier) inputs.push_back(baseline.at(id));
  return plan_of(std::move(cone.graph), usage_).run(inputs);
}

std::vector<ValueId>::const_iterator Rerun::start_of_head() const {
  auto start = stale_.end();
  for (auto id = stale_.end(); id != stale_.begin();) {
    const Node& node = (*graph_)[*--id];
    if (node.type != DType::float32) return stale_.end();
    if (!convolution_of(node)) continue;
    if (element_count(node.shape) > kFewRows * node.shape.back()) break;
    start = id;
  }
  return start;
}

void Rerun::run_each(const Baseline& baseline, int64_t count,
                     const std::function<Change(int64_t)>& change,
                     const std::function<void(int64_t, std::span<const Tensor>)>& take,
                     const std::function<void(int64_t)>& progress) const {
  const std::span<const ValueId> head(start_of_head(), stale_.end());
  // Where the head starts from: the changed and stale values that it reads, or that are wanted.
  std::set<ValueId> read(wanted_.begin(), wanted_.end());
  for (const ValueId id : head)
    read.insert((*graph_)[id].inputs.begin(), (*graph_)[id].inputs.end());
  std::vector<ValueId> front;
  std::vector<Cone::Change> parts;
  bool is_batched = !head.empty() && count > kFewRows;
  for (const ValueId id : read) {
    const bool is_before = std::binary_search(stale_.begin(), stale_.end() - std::ssize(head), id);
    if (!is_before && std::ranges::count(changed_, id) == 0) continue;
    front.push_back(id);
    parts.push_back({id, whole_box((*graph_)[id].shape)});
    is_batched &= (*graph_)[id].type == DType::float32;
  }
  is_batched &= std::ranges::all_of(
      wanted_, [&](ValueId id) { return std::ranges::binary_search(stale_, id); });
  if (!is_batched) {
    const int64_t group = int64_t{8} * thread_count();
    for (int64_t first = 0; first < count; first += group) {
      share_out(first, std::min(first + group, count),
                [&](int64_t i) { take(i, run(baseline, change(i))); });
      progress(std::min(first + group, count));
    }
    return;
  }

  const int64_t batch = ceil_div(count, ceil_div(count, kHeadBatch));
  const Plan to_head(graph_, given_, front, {usage_});
  const Cone single(*graph_, head, parts, wanted_);
  std::vector<bool> batched(single.graph.inputs.size());
  std::fill_n(batched.begin(), front.size(), true);
  Graph many = for_each_item(single.graph, batched, batch);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < front.size(); ++i)
    inputs.push_back(Tensor::filled(many[many.inputs[i].view.value].shape, 0));
  for (const ValueId id : single.earlier) inputs.push_back(baseline.at(id));
  const Plan through_head = plan_of(std::move(many), usage_);

  for (int64_t first = 0; first < count; first += batch) {
    const int64_t end = std::min(first + batch, count);
    share_out(first, end, [&](int64_t i) {
      const std::vector<Tensor> values = run_until(baseline, change(i), to_head, front);
      for (size_t k = 0; k < values.size(); ++k)
        std::ranges::copy(values[k].values(), inputs[k].data() + (i - first) * values[k].size());
    });
    const std::vector<Tensor> results = through_head.run(inputs);
    share_out(first, end, [&](int64_t i) {
      std::vector<Tensor> own;
      for (size_t k = 0; k < results.size(); ++k) {
        const Shape& shape = (*graph_)[wanted_[k]].shape;
        own.push_back(
            Tensor::borrow(shape, results[k].data() + (i - first) * element_count(shape)));
      }
      take(i, own);
    });
    progress(end);
  }
}

}  // namespace cnnscope
