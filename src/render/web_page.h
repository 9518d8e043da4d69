#pragma once

#include <string>
#include <string_view>

namespace cnnscope {

/// One HTML file that needs nothing else. It holds viewer/`name`.js with every module that it
/// imports, viewer/common.css and viewer/`name`.css. The script gets `json` from dom.js's
/// pageData(). The page may show data: and blob: pictures, and talk only to the server it came
/// from. With `shows_files` it may also show pictures that lie on its own disk or server.
std::string web_page(std::string_view name, std::string_view title, std::string_view json,
                     bool shows_files = false);

/// viewer/common.css and viewer/`name`.css for a page with no script, whose theme is the system's.
std::string styles_without_script(std::string_view name);

/// `text` made safe between tags and inside a quoted attribute.
std::string html_text(std::string_view text);
std::string base64(std::string_view bytes);

}  // namespace cnnscope
