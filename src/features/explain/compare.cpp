// Several pictures, classes and methods in one call, and their sheet.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cnnscope/figure.h"
#include "core/error.h"
#include "features/explain/figures.h"
#include "features/explain/methods.h"
#include "media/output_folder.h"
#include "model/input_series.h"
#include "render/gallery.h"
#include "render/photo.h"

namespace cnnscope {
namespace {

/// A picture of a series is kept no larger than a figure draws it.
constexpr int64_t kKeptSide = 640;

/// An option that only some of the methods take is for those alone.
ExplainOptions for_one_of(ExplainOptions options, std::span<const std::string> methods) {
  const auto drops = [&](const auto& takes) {
    return !takes(method_named(options.method)) &&
           std::ranges::any_of(methods, takes, method_named);
  };
  if (drops([](const Method& each) { return each.steps > 0; })) options.steps = {};
  if (drops([](const Method& each) { return each.name == "occlusion"; }))
    options.patch = options.step = {};
  if (drops([](const Method& each) { return each.layer == Method::LayerUse::maps; }))
    options.layer.clear();
  if (drops([](const Method& each) { return each.name != "attention" && each.name != "rollout"; }))
    std::tie(options.class_index, options.class_name, options.box) =
        std::tuple(std::nullopt, std::nullopt, std::nullopt);
  if (drops([](const Method& each) { return each.smooths; }))
    std::tie(options.smooth, options.noise) = std::pair(0, ExplainOptions().noise);
  return options;
}

void explain_all(const Job& job, const CompareOptions& options, Comparison& result) {
  result.notes.insert(result.notes.end(), job.notes().begin(), job.notes().end());
  for (size_t c = 0; c < std::max<size_t>(options.classes.size(), 1); ++c) {
    for (size_t m = 0; m < std::max<size_t>(options.methods.size(), 1); ++m) {
      ExplainOptions asked = options.explain;
      if (!options.methods.empty()) asked.method = options.methods[m];
      if (const auto* chosen = options.classes.empty() ? nullptr : &options.classes[c]) {
        if (const auto* name = std::get_if<std::string>(chosen)) asked.class_name = *name;
        if (const auto* index = std::get_if<int64_t>(chosen)) asked.class_index = *index;
      }
      result.explanations.push_back(explain(job, for_one_of(asked, options.methods)));
      result.explanations.back().style = options.style;
      if (result.explanations.back().stands_in) result.skipped = job.skipped();
    }
  }
}

void check_folder(const Model& model, const InputSeries& series,
                  const std::filesystem::path& folder) {
  OutputFolder::Inputs inputs;
  std::vector<std::string> names;
  for (const std::filesystem::path& file : model.files()) inputs.insert(identity_of(file));
  for (const FoundPicture& picture : series.pictures) {
    inputs.insert(identity_of(picture.path));
    names.push_back(picture.name + ".png");
  }
  OutputFolder::check(folder, Writer::any_command, names, inputs);
}

}  // namespace

void compare(const Model& model, std::span<const Input> inputs, const CompareOptions& options,
             const std::function<void(const Comparison&, int64_t)>& listener) {
  for (const std::string& method : options.methods) method_named(method);
  options.style.check();
  const ThreadScope threads(options.run.threads);
  RunOptions run = options.run;
  run.once = run.once && options.methods.size() <= 1 && options.classes.size() <= 1;
  const std::optional<InputSeries> series =
      options.as_batch ? std::nullopt
                       : InputSeries::of(model, inputs, run, !options.folder.empty());
  if (!series) {
    if (!options.folder.empty())
      fail<UsageError>(
          "{}: a folder of figures is for pictures in files. End the name with .png or .svg",
          options.folder.string());
    Comparison result{!inputs.empty() && path_of(inputs[0]) ? *path_of(inputs[0]) : ""};
    explain_all(model.prepare(inputs, run), options, result);
    return listener(result, 1);
  }
  if (!options.folder.empty()) check_folder(model, *series, options.folder);
  for (const FoundPicture& picture : series->pictures) {
    Comparison result{picture.path};
    if (&picture == series->pictures.data()) result.notes = series->notes;
    if (const auto job = series->prepare(model, picture, result.failure))
      explain_all(*job, options, result);
    Picture kept;
    for (Explanation& explanation : result.explanations) {
      Picture& own = explanation.backdrop.picture;
      const int64_t side = std::max(own.height, own.width);
      if (side > kKeptSide)
        own = kept = kept.samples ? kept : scaled_picture(own, 1.0 * kKeptSide / side);
    }
    if (!options.folder.empty() && result.failure.empty()) {
      std::error_code ignored;
      create_directories(options.folder, ignored);
      draw({&result, 1}).save(options.folder / (picture.name + ".png"));
    }
    listener(result, std::ssize(series->pictures));
  }
}

Figure draw(std::span<const Comparison> pictures) {
  if (pictures.size() == 1 && pictures[0].explanations.size() == 1)
    return draw(pictures[0].explanations[0]);
  constexpr int64_t kSide = 280;
  std::vector<Panel> panels;
  std::set<std::string> notes;
  int64_t columns = 0;
  HeatStyle style;
  for (const Comparison& picture : pictures) {
    const std::vector<Explanation>& all = picture.explanations;
    if (all.empty()) continue;
    style = all[0].style;
    // The methods run fastest, so they are a row if there are several.
    const auto is_new_class = [&](const Explanation& each) {
      return each.target != all[0].target && each.method == all[0].method;
    };
    const int64_t methods = std::ranges::find_if(all, is_new_class) - all.begin();
    const int64_t in_row =
        methods > 1 && std::ssize(all) % methods == 0 ? methods : std::ssize(all);
    columns = in_row + 1;
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      const Explanation& each = all[i];
      if (i % in_row == 0)
        panels.push_back({{small_picture(each, true, kSide)},
                          picture.input.empty() ? "input" : picture.input.filename().string()});
      const std::string areas = each.score
                                    ? fmt::format("  ·  deletion {:.2f}, insertion {:.2f}",
                                                  each.score->deletion, each.score->insertion)
                                    : "";
      panels.push_back({{small_picture(each, false, kSide)},
                        std::string(method_named(each.method).title) + areas,
                        (each.headline.empty() ? each.target : each.headline) +
                            (each.all_zero ? "; all zero" : "")});
      if (const std::string guess = guess_in_words(each.backdrop); !guess.empty())
        notes.insert(guess);
    }
  }
  if (panels.empty()) fail("none of the pictures could be used");
  // Short rows stand side by side, and a single long one wraps.
  if (columns == 2) columns = std::min<int64_t>(std::ssize(panels), 6);
  if (columns == std::ssize(panels)) columns = 0;
  const PageText text{"Explanations",
                      {notes.begin(), notes.end()},
                      ScaleLabels{{"0", "high"}, "each map on its own scale"}};
  return figure_of(draw_gallery(text, panels, colour_map(style.cmap), columns));
}

}  // namespace cnnscope
