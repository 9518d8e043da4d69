#include "core/text.h"
#include "formats/onnx/model_proto.h"

namespace cnnscope::onnx {

std::string module_of(const NodeProto& node) {
  // The last of the quoted scopes is the node's own name.
  const std::vector<std::string_view> quoted = words(node.scopes, '\'');
  if (quoted.size() >= 5) return std::string(quoted.end()[-4]);

  // The older exporter writes "/layer1/layer1.0/conv1/Conv", where a numbered module repeats its
  // container's name.
  const std::string_view name = node.name.starts_with('/') ? node.name : first_output(node);
  if (!name.starts_with('/')) return {};
  std::string path;
  std::string previous;
  for (const std::string_view part : words(name.substr(0, name.rfind('/')), '/')) {
    if (part.empty()) continue;
    const bool repeats = !previous.empty() && part.starts_with(previous + '.');
    path += repeats ? part.substr(previous.size()) : (path.empty() ? "" : ".") + std::string(part);
    previous = part;
  }
  return path;
}

}  // namespace cnnscope::onnx
