// Activation maximisation: the input that most excites a channel or a class.

#include <functional>

#include "core/error.h"
#include "features/explain/methods.h"
#include "features/explain/objective.h"
#include "features/explain/synthesis.h"
#include "features/explain/units.h"
#include "graph/pointwise.h"

namespace cnnscope {
namespace {

/// A rectifier that is off has no slope to climb, so what goes into it is maximised.
ValueId before_rectifier(const Graph& graph, ValueId id) {
  for (const Pointwise& reading : pointwise_readings(graph, id)) {
    if (reading.is_rectifier(graph)) return reading.start;
  }
  return id;
}

/// From grey, the climb can end where every rectifier is off. It then starts again from the input.
Tensor best_picture(const ExplainRequest& request, const BackwardPass& pass,
                    const Objective& objective, const Objective::Score& of_input,
                    const std::string& what, std::vector<Note>& notes, const StepCounter& counter) {
  const ExplainContext& context = request.context;
  const auto climb = [&](const Ascent& ascent, const Tensor& start, const StepCounter& steps) {
    const Tensor pixels =
        maximize_activation(context, pass, ascent, request.steps(), request.options, start, steps);
    return std::pair(
        pixels,
        objective.score(pass.forward(context.inputs_with(context.input.from_pixels(pixels))).from));
  };
  auto [pixels, score] = climb([&](const Tensor&) { return objective.seed(); }, {}, counter);
  const bool from_grey = score.reaches(of_input);
  if (!from_grey) {
    std::tie(pixels, score) = climb(std::bind_front(&Objective::gradient, &objective),
                                    context.input.to_pixels(context.values()),
                                    [&](int64_t) { counter(request.steps()); });
  }
  const std::string figures = fmt::format("{}{}, where the input has {}", objective.describe(score),
                                          what, objective.describe(of_input));
  if (score.reaches(of_input)) {
    notes.push_back({"reached: " + figures +
                     (from_grey ? "" : "; it started from the input, as grey led nowhere")});
  } else {
    notes.push_back(
        {"failed to beat the input: reached " + figures + ". Try more steps, or another seed",
         Note::Kind::warning});
  }
  return pixels;
}

}  // namespace

Explanation maximize(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  const ExplainOptions& options = request.options;
  std::optional<Output> named;
  if (request.layer) named.emplace(context.feed, *request.layer, ClassNames());
  const FinalActivation last =
      named ? named->activation
            : FinalActivation{.logits = request.scores->value, .moves = request.scores->tail};
  const auto pass = pass_for(request,
                             {.from = before_rectifier(context.graph, last.logits),
                              .to = context.input.node,
                              .tail = last.moves},
                             true);
  const Tensor values = context.trace(pass).from;
  Explanation result;
  std::vector<Tensor> seeds;
  if (named) {
    const Layout layout = context.layout(named->layer->view);
    const ExplainRequest asked{context, options, named->layer, nullptr};
    for (const auto& items : choose_units(asked, layout, values, options.at.empty(), result)) {
      seeds.push_back(unit_seed(layout, items));
    }
    for (Unit& unit : result.units) {
      if (options.at.empty()) unit = {.channel = unit.channel, .activation = unit.activation};
    }
  } else {
    seeds.push_back(request.scores->choose_target(values, result).seed);
  }
  std::vector<Tensor> inputs;
  for (int64_t i = 0; i < std::ssize(seeds); ++i) {
    const Objective objective(
        seeds[i], request.layer || !request.scores->output ? nullptr : &*request.scores->output);
    const std::string what =
        seeds.size() > 1 ? fmt::format(" in channel {}", result.units[i].channel) : "";
    const Tensor pixels = best_picture(
        request, *pass, objective, objective.score(values), what, result.notes, [&](int64_t done) {
          request.report(i * request.steps() + done, std::ssize(seeds) * request.steps());
        });
    inputs.push_back(context.input.from_pixels(pixels));
    result.maps.push_back(batch_item(pixels));
  }
  result.values = stacked(inputs);
  return result;
}

}  // namespace cnnscope
