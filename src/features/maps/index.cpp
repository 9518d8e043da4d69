#include <fmt/format.h>

#include "cnnscope/predict.h"
#include "features/maps/pages.h"
#include "media/own_files.h"
#include "render/web_page.h"

namespace cnnscope {
namespace {

std::string index_start(const std::string& title) {
  return fmt::format(
      "{}\n<html lang=en><meta charset=utf-8><meta name=viewport "
      "content=\"width=device-width,initial-scale=1\">\n<style>\n{}</style>\n<title>{}</title>\n",
      kMapsIndexStart, styles_without_script("maps"), html_text(title));
}

std::string index_line(std::string_view text, bool warns = false) {
  return fmt::format("<p{}>{}</p>\n", warns ? " class=warn" : "", html_text(text));
}

/// The input with what the model says of it, which the page holds itself.
std::string answer_section(const MapsResult& result, const Answer& answer) {
  const Figure figure = draw(Predicted{.input = result.input, .answer = answer});
  std::string html = fmt::format(
      "<section id=answer><h2>Predictions <small>{}</small></h2><img "
      "src=\"data:image/png;base64,{}\" "
      "width={} height={} alt=\"The input, and what the model says of it\"><pre>",
      answer.task, base64(figure.png()), figure.width(), figure.height());
  for (const std::string& line : describe(answer)) html += html_text(line) + "\n";
  return html + "</pre></section>\n";
}

/// File names hold nothing that a link would have to escape.
std::string sheet_section(const DrawnLayer& drawn, size_t number) {
  const std::string kernel =
      drawn.filters_file.empty()
          ? ""
          : fmt::format("<p><img src=\"{}\" loading=lazy alt=filters>", drawn.filters_file);
  return fmt::format(
      "<section id=layer{0}><h2>{1} <small>{2} {3}</small></h2><a href=\"{4}\">"
      "<img src=\"{4}\" width={5} height={6} loading=lazy alt=\"{1}\"></a>{7}</section>\n",
      number, html_text(drawn.layer.readable_name()), html_text(drawn.layer.type),
      to_string(drawn.layer.shape), drawn.file, drawn.width, drawn.height, kernel);
}

}  // namespace

std::string run_index(const Model& model, const MapsResult& result, const SheetOptions& options) {
  const std::string input = result.input.filename().string();
  const std::string title =
      model.path().filename().string() + (input.empty() ? "" : " on " + input);
  std::string html = index_start(title) + "<nav>\n";
  for (size_t i = 0; i < result.layers.size(); ++i) {
    // A module may hold several operators.
    const LayerInfo& layer = result.layers[i].layer;
    html += fmt::format(
        "<a href=#layer{}>{}{}</a>\n", i, html_text(layer.readable_name()),
        layer.readable_name() == layer.name ? "" : " <small>" + html_text(layer.type) + "</small>");
  }
  html += fmt::format("</nav><main class=\"{}{}\"><h1>{}</h1>\n", options.layout,
                      options.bare ? " bare" : "", html_text(title));
  html += index_line(model.format());
  if (result.answer) html += answer_section(result, *result.answer);
  for (const Note& note : result.notes)
    html += index_line(note.text, note.kind != Note::Kind::info);
  for (const Skipped& layer : result.skipped) {
    html += index_line(fmt::format("'{}' was left out: {}", layer.name, layer.reason), true);
  }

  for (size_t i = 0; i < result.layers.size(); ++i) html += sheet_section(result.layers[i], i);
  return html + "</main>\n";
}

std::string collection_index(const Model& model, std::span<const MapsResult> results) {
  const std::string title = model.path().filename().string();
  std::string html = index_start(title) + fmt::format("<main><h1>{}</h1>\n", html_text(title));
  std::string rows;
  for (const MapsResult& result : results) {
    if (!result.failure.empty()) {
      html += index_line(result.failure, true);
      continue;
    }
    rows += fmt::format("<tr><td><a href=\"{}/{}\">{}</a>{}\n", result.folder.filename().string(),
                        kIndexFile, html_text(result.input.string()),
                        result.answer ? "<td>" + html_text(brief(*result.answer)) : "");
  }
  return html + "<section><table>\n" + rows + "</table></section></main>\n";
}

}  // namespace cnnscope
