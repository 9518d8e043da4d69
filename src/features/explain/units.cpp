#include "features/explain/units.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"
#include "model/receptive_field.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

/// Each channel's first highest value in one item, and where it is.
struct Peaks {
  Peaks(const Layout& layout, const float* values)
      : heights(layout.channels, -INFINITY), positions(layout.channels) {
    for (int64_t p = 0; p < layout.positions; ++p, values += layout.channels) {
      for (int64_t c = 0; c < layout.channels; ++c) {
        if (!(values[c] > heights[c])) continue;
        heights[c] = values[c];
        positions[c] = p;
      }
    }
  }

  std::vector<float> heights;
  std::vector<int64_t> positions;
};

std::vector<std::vector<Unit>> units_asked_for(const Layout& layout, const Tensor& values,
                                               const ExplainOptions& options) {
  const Tensor arranged = layout.arranged(values);
  std::vector<int64_t> channels = options.channels;
  std::vector<std::vector<Unit>> units;
  for (int64_t item = 0; item < layout.batch; ++item) {
    const float* first = arranged.data() + item * layout.positions * layout.channels;
    const Peaks peaks(layout, first);
    if (channels.empty()) {
      const std::span<const float> strengths =
          options.at.empty()
              ? std::span(peaks.heights)
              : arranged.values().subspan(layout.position_number(options.at[0]) * layout.channels,
                                          layout.channels);
      const int64_t count = options.count.value_or(options.method == "maximize" ? 4 : 16);
      channels = strongest_first(layout.channels, count, [&](int64_t c) { return strengths[c]; });
    }
    units.resize(channels.size());
    for (size_t i = 0; i < channels.size(); ++i) {
      const int64_t channel = channels[i];
      if (channel < 0 || channel >= layout.channels) {
        fail<UsageError>("there is no channel {}. Choose one from 0 to {}", channel,
                         layout.channels - 1);
      }
      const int64_t position = options.at.empty()
                                   ? peaks.positions[channel]
                                   : layout.position_number(options.at[i % options.at.size()]);
      units[i].push_back(
          {channel, layout.position(position), first[position * layout.channels + channel]});
    }
  }
  return units;
}

}  // namespace

std::vector<std::vector<Unit>> choose_units(const ExplainRequest& request, const Layout& layout,
                                            const Tensor& values, bool whole_maps,
                                            Explanation& result) {
  const ExplainOptions& options = request.options;
  result.layer = request.layer->name;
  result.module = request.layer->module;
  auto units = within(fmt::format("layer '{}'", result.layer),
                      [&] { return units_asked_for(layout, values, options); });
  for (const std::vector<Unit>& items : units) result.units.push_back(items[0]);
  find_fields(request.context, request.layer->view, result.units);
  const Unit& first = result.units[0];
  if (units.size() > 1) {
    result.target = fmt::format(options.channels.empty() ? fmt::runtime("the {} strongest channels")
                                                         : fmt::runtime("{} channels"),
                                units.size());
  } else {
    result.target = fmt::format("channel {}", first.channel);
    if (!whole_maps && !first.at.empty()) result.target += " at " + to_string(first.at);
    if (!whole_maps && !first.at.empty() && options.at.empty()) result.target += ", its strongest";
  }
  result.notes.push_back({fmt::format("target: {}, in '{}'", result.target, result.layer)});
  for (std::vector<Unit>& items : units) {
    for (Unit& unit : items) unit.at.resize(whole_maps ? 0 : unit.at.size());
  }
  return units;
}

void find_fields(const ExplainContext& context, const View& layer, std::span<Unit> units) {
  const FieldTracer tracer(context.feed, context.input.number);
  for (Unit& unit : units) unit.field = tracer.behind(layer, unit.at, unit.channel);
}

}  // namespace cnnscope
