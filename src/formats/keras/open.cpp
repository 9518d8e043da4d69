#include <set>

#include "core/mistaken_file.h"
#include "core/text.h"
#include "formats/keras/keras.h"
#include "formats/keras/origin.h"
#include "formats/keras/weights.h"

namespace cnnscope::keras {
namespace {

namespace fs = std::filesystem;

bool is_zip(std::string_view contents) { return contents.starts_with("PK\x03\x04"); }

bool is_json(std::string_view contents) {
  if (contents.starts_with("\xEF\xBB\xBF")) contents.remove_prefix(3);
  if (contents.starts_with("\"{")) return true;
  // An ONNX file may start with a line feed, but never with one that a brace and a quote follow.
  const size_t brace = contents.find_first_not_of(" \t\r\n");
  if (brace == contents.npos || contents[brace] != '{') return false;
  const size_t quote = contents.find_first_not_of(" \t\r\n", brace + 1);
  return quote == contents.npos || contents[quote] == '"' || contents[quote] == '}';
}

bool is_saved_model(std::string_view contents) { return contents.starts_with("\x08\x01\x12"); }

/// The files that hold a model's weights: one, or the shards of one.
using WeightFiles = std::vector<Hdf5Ptr>;

WeightFiles open_shards(const Bytes& index, const Container& container) {
  const Json map = parse_json(index.text()).take("weight_map");
  if (!map.is_object()) fail("is JSON, but not a list of Keras's weight shards");
  std::set<std::string> names;
  for (const Json& entry : map.items) {
    if (entry.is_string()) names.insert(entry.text);
    for (const Json& shard : entry.items) names.insert(shard.text);
  }
  WeightFiles files;
  for (const std::string& name : names) {
    const std::optional<Bytes> shard = container.find(name, false);
    if (!shard) fail("the weights' shard '{}' is missing. Put it beside the others", name);
    files.push_back(within(name, [&] { return std::make_shared<Hdf5File>(*shard); }));
  }
  return files;
}

/// Empty where the container has no weights under the names that a .keras file uses.
WeightFiles weights_in(const Container& container) {
  if (const auto whole = container.find("model.weights.h5", false)) {
    return {std::make_shared<Hdf5File>(*whole)};
  }
  const auto index = container.find("model.weights.json", true);
  return index ? open_shards(*index, container) : WeightFiles{};
}

WeightFiles weights_in_archive(const Container& archive) {
  WeightFiles files = weights_in(archive);
  if (files.empty()) fail("the archive has no model.weights.h5. Save the model again");
  return files;
}

WeightFiles open_weights(const fs::path& path, Paths& read) {
  read.push_back(path);
  const Bytes bytes = Bytes::of(MappedFile::snapshot(path));
  refuse_mistaken_file(bytes.text());
  if (is_zip(bytes.text())) return weights_in_archive(*open_archive(bytes));
  if (is_json(bytes.text())) return open_shards(bytes, *open_folder(path, read));
  if (!Hdf5File::has_signature(bytes.text())) {
    fail("is not a Keras weights file. Save one with model.save_weights('NAME.weights.h5')");
  }
  return {std::make_shared<Hdf5File>(bytes)};
}

fs::path weights_beside(const fs::path& architecture) {
  const std::string stem = architecture.stem().string();
  for (const std::string_view ending :
       words("_weights.h5 .weights.h5 .h5 _weights.hdf5 .hdf5 .weights.json")) {
    const std::string name = stem + std::string(ending);
    if (!file_beside(architecture, name).empty()) return architecture.parent_path() / name;
  }
  fail(
      "describes a model but holds no weights, and there is no {0}_weights.h5, {0}.weights.h5 or "
      "{0}.h5 beside it. Name the weights' file with {1}",
      stem, option("weights"));
}

/// A model's description, and the weights that were saved with it.
struct Saved {
  Json model;
  std::string version;
  std::string backend;
  WeightFiles weights;
  /// An .h5 file has this beside its description, and other files inside it.
  Json training = {};
  Paths files = {};
  /// In a SavedModel, these hold the weights.
  std::optional<saved_model::Objects> objects = {};
};

std::string version_in(const Container& container) {
  const std::optional<Bytes> metadata = container.find("metadata.json", true);
  return metadata ? parse_json(metadata->text())["keras_version"].text : "";
}

Json training_in(const Hdf5File& file) {
  try {
    const std::string text = file.text("/", "training_config");
    return text.empty() ? Json() : parse_json(text);
  } catch (const Error&) {
    return {};  // no layer needs it, so a model is not refused for it
  }
}

Saved read_saved_model(const fs::path& path, const Bytes& bytes) {
  Saved saved{.files = {path}};
  const auto graph = std::make_shared<const MappedFile>(bytes.data, bytes.owner);
  saved.objects = saved_model::Objects::read(graph, [&](const std::string& name) {
    const fs::path found = file_beside(path, name);
    if (found.empty()) return std::shared_ptr<const MappedFile>();
    saved.files.push_back(found);
    return within(name, [&] { return MappedFile::snapshot(found); });
  });
  const std::string_view text = saved.objects ? (*saved.objects)[0].metadata : "";
  Json root = text.empty() ? Json() : parse_json(text);
  saved.version = root["keras_version"].text;
  saved.training = root.take("training_config");
  saved.model = root.has("model_config") ? root.take("model_config") : std::move(root);
  if (!saved.model["config"].has("layers")) {
    fail(
        "is a SavedModel that does not list its Keras layers. Convert it with: python -m "
        "tf2onnx.convert --saved-model '{}' --output model.onnx",
        path.has_parent_path() ? path.parent_path().string() : ".");
  }
  return saved;
}

Saved read_saved(const fs::path& path, const Bytes& bytes, bool needs_weights) {
  if (is_saved_model(bytes.text())) return read_saved_model(path, bytes);
  Saved saved;
  if (is_zip(bytes.text())) {
    const std::unique_ptr<Container> archive = open_archive(bytes);
    saved.model = parse_json(archive->find("config.json", true).value_or(Bytes{}).text());
    saved.version = version_in(*archive);
    if (needs_weights) saved.weights = weights_in_archive(*archive);
  } else if (is_json(bytes.text())) {
    saved.model = parse_json(bytes.text());
    // json.dump(model.to_json(), file) writes the description as one string.
    if (saved.model.is_string()) saved.model = parse_json(saved.model.text);
    saved.version = saved.model["keras_version"].text;
    saved.backend = saved.model["backend"].text;
    if (path.filename() == "config.json" && saved.model.has("module")) {
      const std::unique_ptr<Container> folder = open_folder(path, saved.files);
      if (saved.version.empty()) saved.version = version_in(*folder);
      if (needs_weights) saved.weights = weights_in(*folder);
    }
  } else {
    const auto file = std::make_shared<Hdf5File>(bytes);
    const std::string config = file->text("/", "model_config");
    if (config.empty()) {
      fail(
          "holds no architecture, at most weights. Save the whole model with model.save(), or "
          "open the .json from model.to_json() with {}",
          option("weights", path.filename().string()));
    }
    saved = {parse_json(config), file->text("/", "keras_version"), file->text("/", "backend")};
    if (needs_weights) saved.weights = {file};
    saved.training = training_in(*file);
  }
  saved.files.push_back(path);
  if (saved.training.is_null()) saved.training = saved.model.take("compile_config");
  if (saved.model.has("modelTopology")) {
    fail("is a TensorFlow.js model. Turn it into an .h5 file with tensorflowjs_converter");
  }
  if (!saved.model.has("class_name") || !saved.model.has("config")) {
    fail("is JSON, but not a Keras architecture. Save one with model.to_json()");
  }
  return saved;
}

class KerasSource : public ModelSource {
 public:
  KerasSource(Saved saved, const fs::path& weights_path)
      : dialect_(dialect_of(saved.model, saved.version, saved.backend)) {
    const bool own = weights_path.empty();
    const auto with_weights = [&](const std::function<void()>& work) {
      own ? work() : within(fmt::format("the weights file {}", weights_path.string()), work);
    };
    std::optional<ListedWeights> listed;
    with_weights([&] {
      if (!own) saved.weights = open_weights(weights_path, saved.files);
      if (saved.weights.size() == 1 && ListedWeights::is_in(*saved.weights[0])) {
        listed.emplace(*saved.weights[0]).describe(dialect_);
      }
    });
    network_ = read_network(saved.model, dialect_);
    with_weights([&] {
      std::exception_ptr misfit;
      try {
        if (listed) {
          listed->assign(network_, dialect_, own);
        } else if (own && saved.objects) {
          assign_object_weights(*saved.objects, network_);
        } else {
          assign_weight_tree(saved.weights, network_, dialect_);
        }
      } catch (const Error&) {
        misfit = std::current_exception();  // damage would be its cause, and is told first
      }
      for (const Hdf5Ptr& file : saved.weights) file->verify();
      if (misfit) std::rethrow_exception(misfit);
    });
    settle_weights(network_);

    info_.format =
        "Keras " + (saved.version.empty() ? std::to_string(dialect_.major) : saved.version);
    if (dialect_.theano) info_.format += " on Theano";
    if (saved.objects) info_.format += " SavedModel";
    info_.inputs = input_specs(network_);
    info_.files = std::move(saved.files);
    info_.loss = kind_of_loss(saved.training["loss"]);
    info_.lists_operators = false;
  }

  const ModelInfo& info() const override { return info_; }
  Graph lower(std::span<const Shape> input_shapes, const StandIns& stand_ins) const override {
    return lower_network(network_, dialect_, info_.inputs, input_shapes, stand_ins);
  }

 private:
  Dialect dialect_;
  Network network_;
  ModelInfo info_;
};

}  // namespace

bool recognizes(const MappedFile& file) {
  const std::string_view contents = file.text();
  // An ONNX file starts with its version's tag, and could hold HDF5's signature further on.
  const bool is_hdf5 = !contents.starts_with('\x08') && Hdf5File::has_signature(contents);
  return is_hdf5 || is_saved_model(contents) || is_zip(contents) || is_json(contents);
}

fs::path model_file(const fs::path& path) {
  std::error_code ignored;
  if (!is_directory(path, ignored)) return path;
  if (exists(path / "saved_model.pb", ignored)) return path / "saved_model.pb";
  return exists(path / "config.json", ignored) ? path / "config.json" : path;
}

std::string lasting_description(const std::shared_ptr<const MappedFile>& file) {
  if (!is_zip(file->text())) return std::string(file->text());
  const Bytes config = open_archive(Bytes::of(file))->find("config.json", true).value_or(Bytes{});
  // These numbers are addresses of Python objects.
  constexpr std::string_view kAddress = "\"shared_object_id\":";
  std::string_view rest = config.text();
  std::string text;
  for (size_t at = rest.find(kAddress); at != rest.npos; at = rest.find(kAddress)) {
    text += rest.substr(0, at);
    rest.remove_prefix(std::min(rest.find_first_of(",}", at), rest.size()));
  }
  return text.append(rest);
}

std::shared_ptr<const ModelSource> open(const fs::path& path,
                                        const std::shared_ptr<const MappedFile>& file,
                                        const fs::path& weights) {
  Saved saved = read_saved(path, Bytes::of(file), weights.empty());
  const bool must_search = weights.empty() && saved.weights.empty() && !saved.objects;
  return std::make_shared<KerasSource>(std::move(saved),
                                       must_search ? weights_beside(path) : weights);
}

}  // namespace cnnscope::keras
