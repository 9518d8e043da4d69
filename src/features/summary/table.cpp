// A summary as a table for people.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "cnnscope/summary.h"
#include "core/text.h"
#include "render/table_text.h"

namespace cnnscope {
namespace {

/// 1,234,567
std::string with_commas(int64_t count) { return fmt::to_string(fmt::group_digits(count)); }

/// Three figures, or all that come before the point.
std::string three_figures(double value) {
  const bool whole = std::abs(value) >= 99.95;
  return whole ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

/// "1.85 G", followed by `unit`.
std::string with_prefix(double value, std::string_view unit = "") {
  std::string_view prefixes = " kMGTPE";
  for (; value >= 999.5 && prefixes.size() > 1; prefixes.remove_prefix(1)) value /= 1000;
  if (prefixes[0] == ' ') return fmt::format("{:.0f}{}{}", value, unit.empty() ? "" : " ", unit);
  const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  return fmt::format("{:.{}f} {}{}", value, decimals, prefixes[0], unit);
}

/// One number where all axes agree.
template <class Number>
std::string per_axis(const std::vector<Number>& values) {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const Number value : values) texts.push_back(three_figures(static_cast<double>(value)));
  if (std::ranges::count(texts, texts[0]) == std::ssize(texts)) texts.resize(1);
  return fmt::to_string(fmt::join(texts, "×"));
}

bool is_global(const ReceptiveField& field) {
  return field.whole_input && std::ranges::count(field.stride, 0) == std::ssize(field.stride);
}

std::string field_cell(const LayerSummary& layer) {
  if (!layer.receptive_field) return "";
  const ReceptiveField& field = *layer.receptive_field;
  if (is_global(field)) return "whole input";
  return fmt::format("{}{}{}/{}/{}", field.whole_input ? "*" : "", field.upper_bound ? "≤" : "",
                     per_axis(field.size), per_axis(field.stride), per_axis(field.padding));
}

/// A name that does not show its module follows the module's path.
std::string name_cell(const LayerSummary& layer) {
  const std::string leaf = layer.module.substr(layer.module.rfind('.') + 1);
  const bool shows = layer.name.starts_with(layer.module) ||
                     (layer.name.starts_with('/') && layer.name.find(leaf) != std::string::npos);
  return shows ? layer.name : fmt::format("{} ({})", layer.module, layer.name);
}

std::string params_cell(const LayerSummary& layer) {
  if (layer.params > 0) return with_commas(layer.params);
  return layer.shares_weights_with.empty() ? "" : "shared";
}

std::string time_cell(const LayerSummary& layer) {
  if (!layer.time) return "";
  if (!layer.time->fused_into.empty()) return "fused";
  return layer.time->bound.empty() ? "" : fmt::format("{:.3f}", layer.time->seconds * 1e3);
}

std::string limit_cell(const LayerSummary& layer) {
  if (!layer.time || layer.time->bound.empty()) return "";
  return fmt::format("{:.0f}% {:<10}", layer.time->share_of_limit * 100, layer.time->bound);
}

struct Column {
  const char* title;
  std::string (*cell)(const LayerSummary&);
};

std::vector<Column> columns_of(const Summary& summary) {
  using Row = const LayerSummary&;
  std::vector<Column> columns = {
      {"layer", [](Row row) { return printable(name_cell(row)); }},
      {"type", [](Row row) { return printable(row.type); }},
      {"output", [](Row row) { return shape_cell(row.shape); }},
      {"params", params_cell},
      {"mult-adds", [](Row row) { return row.macs > 0 ? with_prefix(row.macs) : ""; }},
      {"memory", [](Row row) { return with_prefix(row.activation_bytes, "B"); }},
  };
  if (summary.profile) {
    columns.insert(columns.end(), {{"ms", time_cell}, {"share of limit", limit_cell}});
    return columns;
  }
  columns.push_back({"field/stride/pad", field_cell});
  if (std::ranges::any_of(summary.layers, [](Row row) { return row.saving.has_value(); })) {
    columns.push_back({"saving", [](Row row) {
                         return row.saving ? three_figures(row.saving->factor) + "×" : "";
                       }});
  }
  return columns;
}

std::vector<std::string> heading_of(const Summary& summary) {
  std::vector<std::string> lines = {fmt::format("{} ({})", summary.model, summary.format)};
  for (const LayerInfo& input : summary.inputs) {
    lines.push_back(fmt::format("input '{}': {}", input.name, shape_cell(input.shape)));
  }
  lines.push_back("preprocessing: " + summary.preprocessing.describe());
  return lines;
}

void add_totals(std::vector<std::string>& lines, const Summary& summary) {
  if (std::ssize(summary.layers) < summary.layer_count) {
    int64_t params = 0;
    int64_t macs = 0;
    for (const LayerSummary& layer : summary.layers) {
      params += layer.params;
      macs += layer.macs;
    }
    lines.push_back(fmt::format(
        "{} of {} layers: {} parameters, {} multiply-adds. The whole model:", summary.layers.size(),
        summary.layer_count, with_commas(params), with_commas(macs)));
  }
  lines.push_back(fmt::format("parameters: {} ({} trainable, {} not)", with_commas(summary.params),
                              with_commas(summary.trainable_params),
                              with_commas(summary.params - summary.trainable_params)));
  lines.push_back("multiply-adds: " + with_commas(summary.macs));
  lines.push_back(fmt::format("memory: {} of weights and {} of activations, as float32",
                              with_prefix(4.0 * summary.params, "B"),
                              with_prefix(summary.activation_bytes, "B")));
  if (!summary.skipped.empty()) {
    lines.push_back(fmt::format("left out: {} that cannot run; only their parameters are counted",
                                summary.skipped.size()));
  }
}

/// Explains the marks that the table has, and no others.
void add_legend(std::vector<std::string>& lines, const Summary& summary) {
  if (const auto& profile = summary.profile) {
    lines.push_back(fmt::format("time: {:.3f} ms on {}, whose limits are {} and {}",
                                profile->seconds * 1e3, counted(profile->threads, "thread"),
                                with_prefix(profile->flops, "FLOP/s"),
                                with_prefix(profile->bytes_per_second, "B/s")));
    lines.insert(lines.end(),
                 {"fused: computed in an earlier layer's pass, and timed with it",
                  "over 100%: the data stayed in the cache, or multiplications were saved"});
    return;
  }
  bool whole = false;
  bool bound = false;
  bool saves = false;
  for (const LayerSummary& layer : summary.layers) {
    const auto& field = layer.receptive_field;
    whole |= field && field->whole_input && !is_global(*field);
    bound |= field && field->upper_bound && !is_global(*field);
    saves |= layer.saving.has_value();
  }
  if (whole) lines.emplace_back("*: the field takes in the whole input");
  if (bound) lines.emplace_back("≤: an upper bound, as the field varies by position");
  if (saves) {
    lines.emplace_back(
        "saving: times fewer weights and multiply-adds than a standard convolution of that reach");
  }
}

}  // namespace

SummaryTable Summary::table() const {
  SummaryTable table{heading_of(*this)};
  table.rows.resize(layers.size());
  for (const Column& column : columns_of(*this)) {
    table.columns.emplace_back(column.title);
    for (size_t i = 0; i < layers.size(); ++i) table.rows[i].push_back(column.cell(layers[i]));
  }
  for (std::string& line : table.heading) line = printable(line);
  add_totals(table.footing, *this);
  add_legend(table.footing, *this);
  return table;
}

std::string Summary::text(int width) const {
  constexpr int kNarrowestNames = 12;
  const SummaryTable cells = table();
  TableLayout layout(cells.columns, cells.rows);
  layout.first_number = 2;
  int& names = layout.widths[0];
  names = std::min(names, std::max(names + width - layout.width(), kNarrowestNames));
  return wrapped(cells.heading, width) + layout.text(layout.width()) +
         wrapped(cells.footing, width);
}

}  // namespace cnnscope
