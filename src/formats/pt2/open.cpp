#include <algorithm>
#include <future>
#include <tuple>

#include "core/error.h"
#include "core/file_watch.h"
#include "core/shape.h"
#include "core/text.h"
#include "formats/expressions.h"
#include "formats/pt2/archive.h"
#include "formats/pt2/lowering.h"
#include "formats/pt2/names.h"
#include "formats/pt2/pt2.h"

namespace cnnscope::pt2 {
namespace {

/// The stored tensors, by their names in the state dictionary.
class StoredTensors {
 public:
  explicit StoredTensors(Archive& archive, const std::string& model) {
    for (const char* kind : {"weights", "constants"}) {
      const std::string folder = fmt::format("data/{}/", kind);
      const std::string name = fmt::format("{}{}_{}_config.json", folder, model, kind);
      if (!archive.has(name)) continue;
      const Json all = Json::parse(archive.text(name), nullptr).take("config");
      for (size_t i = 0; i < all.keys.size(); ++i) {
        const Json& entry = all.items[i];
        const Json& meta = entry["tensor_meta"];
        // Layers that need a pickled tensor, or one of an unknown type, are skipped.
        if (entry["use_pickle"].is_true() || element_type_of(meta) == ElementType::undefined)
          continue;
        Variable& tensor = tensors_[all.keys[i]];
        within(all.keys[i],
               [&] { read(meta, archive.storage(folder + entry["path_name"].text), tensor); });
        tensor.stored.trainable = entry["is_param"].is_true();
      }
    }
  }

  void give_to(Program& program) const {
    for (const auto& [variable, name] : program.stored_names) {
      const auto found = tensors_.find(name);
      if (found == tensors_.end()) continue;
      program.variables[variable].stored = found->second.stored;
      program.variables[variable].stored.name = name;
      program.variables[variable].order = found->second.order;
    }
  }

 private:
  void read(const Json& meta, const Archive::Entry& storage, Variable& tensor) {
    const ElementType type = element_type_of(meta);
    Shape shape = example_sizes(meta["sizes"]);
    Shape strides = example_sizes(meta["strides"]);
    check_length("its strides", strides.size(), shape.size());
    const int64_t count = element_count(shape);
    const int64_t offset = count == 0 ? 0 : whole_number(meta["storage_offset"]["as_int"].number);
    // Its axes in the order that they have in memory, as when channels are last.
    Axes memory = identity_order(rank_of(shape));
    if (!is_dense(shape, strides)) {
      std::ranges::stable_sort(memory, [&](int a, int b) { return strides[a] > strides[b]; });
    }
    shape = permuted(shape, memory);
    strides = permuted(strides, memory);
    tensor.order = inverse_order(memory);

    double span = count == 0 ? 0 : 1;
    for (size_t i = 0; i < shape.size() && count > 0; ++i) {
      span += static_cast<double>(shape[i] - 1) * static_cast<double>(strides[i]);
    }
    const int64_t size = stored_size(type, 1);
    if (offset < 0 || std::ranges::any_of(strides, [](int64_t s) { return s < 0; }) ||
        (offset + span) * size > static_cast<double>(storage.bytes.size())) {
      fail("it reaches outside its {} stored bytes. Export the model again", storage.bytes.size());
    }
    const auto length = static_cast<int64_t>(span);
    const std::string_view bytes = storage.bytes.substr(offset * size, length * size);
    // Tied weights are one constant, and so are counted once.
    ConstantPtr& values = constants_[{bytes.data(), type, shape, strides}];
    if (!values && (count == 0 || is_dense(shape, strides))) {
      values = stored_constant(type, shape, bytes, storage.owner);
    } else if (!values) {
      values =
          Constant::lazy(shape, [=, all = stored_constant(type, {length}, bytes, storage.owner)] {
            Tensor picked(shape);
            const float* from = all->tensor().data();
            for (int64_t i = 0; i < count; ++i)
              picked.data()[i] = from[offset_of(i, shape, strides)];
            return picked;
          });
    }
    tensor.stored.values = values;
  }

  std::map<std::string, Variable> tensors_;
  std::map<std::tuple<const char*, ElementType, Shape, Shape>, ConstantPtr> constants_;
};

int input_channel_axis(const Program& program, int input) {
  const Shape& shape = program.variables[input].shape;
  for (const Node& node : program.nodes) {
    if (node.variable("self") != input || shape.size() < 2) continue;
    if (is_one_of(node.name, "linear layer_norm")) return rank_of(shape) - 1;
    const int kernel = node.variable("weight");
    if (kernel < 0 || !node.name.starts_with("conv")) continue;
    return program.variables[kernel].shape.size() > shape.size() ? 0 : 1;
  }
  return likely_channel_axis(shape, false);
}

/// The name of the archive's program: "model", unless it was packed with others.
std::string program_name(const Archive& archive) {
  const std::vector<std::string> names = archive.names_under("models/");
  if (names.empty() && !archive.names_under("data/aotinductor/").empty()) {
    fail("holds only AOTInductor's compiled code. Save the program itself with torch.export.save");
  }
  if (names.size() != 1 || archive.has("models/model.json")) return "model";
  return names[0].substr(0, names[0].rfind('.'));
}

class Pt2Source final : public ModelSource {
 public:
  Pt2Source(const std::filesystem::path& path, const std::shared_ptr<const MappedFile>& file) {
    Archive archive(file->bytes(), file);
    const std::string model = program_name(archive);
    if (archive.has("serialized_state_dict.pt") || archive.has("data/weights/" + model + ".pt")) {
      fail(
          "was saved by PyTorch before 2.9, which pickled the weights. Export the model again with "
          "2.9 or later");
    }
    if (archive.has("byteorder") && archive.text("byteorder") != "little") {
      fail("was saved on a big-endian machine. Export the model again on another");
    }
    const std::string description = archive.text("models/" + model + ".json");
    for (const std::string& name : archive.names_under("extra/")) {
      if (name.ends_with(".json")) info_.metadata[name] = archive.text("extra/" + name);
    }
    const StoredTensors tensors(archive, model);
    std::future<void> verdict;  // while the description is read
    if (!watch_skips_weights()) verdict = std::async([&] { archive.verify_storages(); });
    program_ = read_program(Json::parse(description, nullptr));
    tensors.give_to(program_);
    const auto marks = info_.metadata.extract("cnnscope.json");
    name_layers(program_, marks ? Json::parse(marks.mapped(), nullptr) : Json());
    if (verdict.valid()) verdict.get();

    info_.format = "PyTorch " + program_.torch_version;
    info_.producer = "pytorch";
    info_.files = {path};
    for (const int variable : program_.inputs) {
      const Variable& input = program_.variables[variable];
      info_.inputs.push_back({input.layer, input.shape, input_channel_axis(program_, variable),
                              traits_of(input.type).integer});
    }
  }

  const ModelInfo& info() const override { return info_; }

  Graph lower(std::span<const Shape> input_shapes, const StandIns& stand_ins) const override {
    return lower_program(program_, info_.inputs, input_shapes, stand_ins);
  }

 private:
  Program program_;
  ModelInfo info_;
};

}  // namespace

bool recognizes(const MappedFile& file) {
  if (!file.text().starts_with("PK\x03\x04")) return false;
  const Archive archive(file.bytes(), nullptr);
  return archive.has("archive_format") || archive.has("serialized_exported_program.json");
}

std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file) {
  return std::make_shared<const Pt2Source>(path, file);
}

}  // namespace cnnscope::pt2
