#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cnnscope/file_watch.h"
#include "formats/keras/weights.h"

// The input is a SavedModel's metadata, index and shard, with a mark between them. The first is
// tried both as keras_metadata.pb and as saved_model.pb.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cnnscope;
  // This leaves checksums unchecked, which would stop nearly every mutation.
  static const FileWatch watch(/*needs_weights=*/false);
  constexpr std::string_view kMark = "<next>";
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  std::shared_ptr<const MappedFile> parts[3];
  for (auto& part : parts) {
    const std::string_view text = rest.substr(0, rest.find(kMark));
    // A copy, so that the sanitizer sees a read past its end.
    const auto copy = std::make_shared<std::vector<char>>(text.begin(), text.end());
    part = std::make_shared<const MappedFile>(std::as_bytes(std::span(*copy)), copy);
    rest.remove_prefix(std::min(rest.size(), text.size() + kMark.size()));
  }
  for (const bool separate : {true, false}) {
    try {
      auto objects = saved_model::Objects::read(parts[0], [&](const std::string& name) {
        if (name.ends_with(".pb")) return separate ? parts[0] : nullptr;
        return name.ends_with(".index") ? parts[1] : name.ends_with("1") ? parts[2] : nullptr;
      });
      if (!objects) continue;
      keras::Network network = keras::read_network(keras::parse_json((*objects)[0].metadata), {2});
      keras::assign_object_weights(*objects, network);
      for (const keras::LayerEntry& layer : network.layers) {
        for (const Weight& weight : layer.weights) weight.values->tensor();
      }
    } catch (const Error&) {
      // A refusal is the right answer to a damaged file.
    }
  }
  return 0;
}
