#include <fmt/ranges.h>

#include <set>

#include "cnnscope/predict.h"
#include "cnnscope/text.h"
#include "features/maps/pages.h"
#include "media/own_files.h"
#include "render/web_page.h"

namespace cnnscope {
namespace {

/// Up to the end of the top bar.
std::string index_start(const Model& model, const std::string& subject) {
  return fmt::format(
      "{0}\n<html lang=en><meta charset=utf-8><meta name=viewport "
      "content=\"width=device-width,initial-scale=1\">\n<style>\n{1}</style>\n"
      "<title>{2} · {3}</title>\n<header class=top-bar><span class=brand>cnnscope</span>"
      "<h1 class=clipped>{2}</h1><span class=\"muted clipped grows\">{3} · {4}</span>"
      "<a href={5}>{5}</a></header>\n",
      kMapsIndexStart, styles_without_script("maps"), html_text(model.path().filename().string()),
      html_text(subject), html_text(model.format()), kManifestFile);
}

std::string index_line(std::string_view text, bool warns = false) {
  return fmt::format("<p class=\"notice{}\">{}</p>\n", warns ? " warning" : "", html_text(text));
}

std::string section_start(const std::string& id, std::string_view title, std::string_view kind) {
  return fmt::format(
      "<section id={} class=\"card stack\"><div class=\"line wraps\"><h2>{}</h2>"
      "<span class=chip>{}</span>",
      id, html_text(title), html_text(kind));
}

/// A module may hold several operators, so the type goes with the name.
std::string layer_link(const DrawnLayer& drawn, size_t number) {
  return fmt::format(
      "<a href=#layer{0} title=\"{1}\"><span class=\"clipped name\"><bdi>{1}</bdi></span>"
      "<span class=\"line muted\"><span class=\"clipped grows\">{2}</span>{3}</span></a>\n",
      number, html_text(drawn.layer.readable_name()), html_text(drawn.layer.type),
      fmt::join(drawn.layer.shape, "×"));
}

/// The input with what the model says of it, which the page holds itself.
std::string answer_section(const MapsResult& result, const Answer& answer) {
  const Figure figure = draw(Predicted{.input = result.input, .answer = answer});
  std::string html = fmt::format(
      "{}</div><img src=\"data:image/png;base64,{}\" width={} height={} "
      "alt=\"The input, with the model's prediction\"><details><summary class=muted>As "
      "text</summary><pre>",
      section_start("answer", "Prediction", answer.task), base64(figure.png()), figure.width(),
      figure.height());
  for (const std::string& line : describe(answer)) html += html_text(line) + "\n";
  return html + "</pre></details></section>\n";
}

/// File names hold nothing that a link would have to escape.
std::string sheet_section(const DrawnLayer& drawn, size_t number) {
  const std::string kernel =
      drawn.filters_file.empty()
          ? ""
          : fmt::format("<img src=\"{}\" loading=lazy alt=filters>", drawn.filters_file);
  const std::string& name = drawn.layer.readable_name();
  return fmt::format(
      "{0}<span class=muted>{1}</span></div><a href=\"{2}\">"
      "<img src=\"{2}\" width={3} height={4} loading=lazy alt=\"{5}\"></a>{6}</section>\n",
      section_start(fmt::format("layer{}", number), name, drawn.layer.type),
      fmt::join(drawn.layer.shape, "×"), drawn.file, drawn.width, drawn.height, html_text(name),
      kernel);
}

}  // namespace

std::string run_index(const Model& model, const MapsResult& result, const SheetOptions& options) {
  const std::string input = result.input.filename().string();
  std::string html =
      index_start(model, input.empty() ? "feature maps" : input) + "<nav aria-label=Layers>\n";
  if (result.answer) html += "<a href=#answer><span class=name>Prediction</span></a>\n";
  for (size_t i = 0; i < result.layers.size(); ++i) html += layer_link(result.layers[i], i);
  html += fmt::format("</nav><main class=\"stack {}{}\">\n", options.layout,
                      options.bare ? " bare" : "");
  for (const Note& note : result.notes)
    html += index_line(note.text, note.kind != Note::Kind::info);
  for (const Skipped& layer : result.skipped) {
    html += index_line(fmt::format("'{}' was left out: {}", layer.name, layer.reason), true);
  }
  if (result.answer) html += answer_section(result, *result.answer);
  for (size_t i = 0; i < result.layers.size(); ++i) html += sheet_section(result.layers[i], i);
  return html + "</main>\n";
}

std::string collection_index(const Model& model, std::span<const MapsResult> results) {
  std::string html =
      index_start(model, counted(std::ssize(results), "picture")) + "<main class=stack>\n";
  std::string rows;
  std::set<std::string> guesses;
  for (const MapsResult& result : results) {
    for (const Note& note : result.notes) {
      if (note.kind == Note::Kind::guess && guesses.insert(note.text).second)
        html += index_line(note.text, true);
    }
    if (!result.failure.empty()) {
      html += index_line(result.failure, true);
      continue;
    }
    rows += fmt::format("<tr><td><a href=\"{}/{}\">{}</a>{}\n", result.folder.filename().string(),
                        kIndexFile, html_text(result.input.string()),
                        result.answer ? "<td>" + html_text(brief(*result.answer)) : "");
  }
  return html + "<section class=card><table>\n" + rows + "</table></section></main>\n";
}

}  // namespace cnnscope
