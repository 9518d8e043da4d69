#include "render/web_page.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <stdexcept>

#include "core/error.h"
#include "core/text.h"

namespace cnnscope {
namespace {

struct WebFile {
  std::string_view name;
  std::string_view text;
};

constexpr WebFile kWebFiles[] = {
#include "web_files.inc"
};

constexpr std::string_view kPageTemplate = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta name="generator" content="cnnscope {name}">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data: blob:{files}; connect-src 'self'; base-uri 'none'; form-action 'none'">
<title>{title}</title>
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 2'%3E%3Cpath fill='%23440154' d='M0 0h2v2H0z'/%3E%3Cpath fill='%2321918c' d='M1 0h1v1H0v1h1z'/%3E%3Cpath fill='%23fde725' d='M1 1h1v1H1z'/%3E%3C/svg%3E">
<style>
{common}{style}</style>
<script type="importmap">{{"imports": {{{imports}}}}}</script>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="page-data">{data}</script>
<script type="module">import "viewer/{name}.js";</script>
</html>
)";

std::string_view web_file(std::string_view name) {
  const auto* found = std::ranges::find(kWebFiles, name, &WebFile::name);
  if (found == std::end(kWebFiles)) throw std::logic_error(fmt::format("no viewer/{}", name));
  return found->text;
}

std::string with_all_replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// A module at a data: address has no folder, so its imports go through the import map instead.
void collect_modules(const std::string& name, std::map<std::string, std::string>& modules) {
  constexpr std::string_view kImport = "from \"./";
  if (modules.contains(name)) return;
  const std::string_view text = web_file(name);
  modules[name] = with_all_replaced(text, kImport, "from \"viewer/") + "//# sourceURL=" + name;
  for (size_t at = text.find(kImport); at != std::string_view::npos; at = text.find(kImport, at)) {
    at += kImport.size();
    collect_modules(std::string(text.substr(at, text.find('"', at) - at)), modules);
  }
}

}  // namespace

std::string web_page(std::string_view name, std::string_view title, std::string_view json,
                     bool shows_files) {
  std::map<std::string, std::string> modules;
  collect_modules(fmt::format("{}.js", name), modules);
  std::string imports;
  for (const auto& [file, text] : modules) {
    imports += fmt::format("{}\n\"viewer/{}\": \"data:text/javascript;charset=utf-8;base64,{}\"",
                           imports.empty() ? "" : ",", file, base64(text));
  }
  // Without a "<", the data cannot end its element.
  return fmt::format(kPageTemplate, fmt::arg("title", html_text(title)), fmt::arg("name", name),
                     fmt::arg("common", web_file("common.css")),
                     fmt::arg("style", web_file(fmt::format("{}.css", name))),
                     fmt::arg("imports", imports),
                     fmt::arg("files", shows_files ? " 'self' file:" : ""),
                     fmt::arg("data", with_all_replaced(json, "<", "\\u003c")));
}

std::string styles_without_script(std::string_view name) {
  return with_all_replaced(web_file("common.css"), R"(@media screen { :root[data-theme="dark"])",
                           "@media (prefers-color-scheme: dark) { :root")
      .append(web_file(fmt::format("{}.css", name)));
}

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  for (size_t from = 0, to = 0; from < bytes.size(); from += 3, to += 4) {
    const size_t count = std::min<size_t>(3, bytes.size() - from);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) {
      bits |= uint32_t{static_cast<uint8_t>(bytes[from + i])} << (16 - 8 * i);
    }
    for (size_t i = 0; i <= count; ++i) text[to + i] = kDigits[(bits >> (18 - 6 * i)) & 63];
  }
  return text;
}

}  // namespace cnnscope
