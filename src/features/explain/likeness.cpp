// An embedding as a target: its cosine with another.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/least_squares.h"
#include "core/text.h"
#include "features/explain/target.h"
#include "model/input_series.h"

namespace cnnscope {
namespace {

/// By the value's own axes, so that a class token is there.
Layout all_tokens(const Feed& feed, const Output& output) {
  View view = output.layer->view;
  if (output.layout.channel_axis >= 0) view.channel_axis = output.layout.channel_axis;
  return {*feed.graph, view, feed.batch};
}

/// (batch, channels)
Tensor embedding_of(const Feed& feed, const Output& output, const Tensor& values) {
  const Layout layout = all_tokens(feed, output);
  const Tensor weighed =
      layout.arranged(elementwise(BinaryOp::multiply, values, pooling_weights(feed, output)));
  Tensor sums = Tensor::filled({layout.batch, layout.channels}, 0);
  for (int64_t i = 0; i < weighed.size(); ++i) {
    const int64_t item = i / (layout.positions * layout.channels);
    sums.data()[item * layout.channels + i % layout.channels] += weighed.data()[i];
  }
  return sums;
}

double lengths_of(const Tensor& a, const Tensor& b) {
  return std::max(std::sqrt(dot_product(a, a) * dot_product(b, b)), 1e-30);
}

Tensor other_embedding(const ExplainContext& context, const Output& output,
                       const std::optional<Input>& like) {
  if (!like) {
    JobState grey = context.job;
    grey.inputs[context.input.number] =
        context.input.from_pixels(Tensor::filled(context.input.layout.shape(), 127.5));
    return embedding_of(context.feed, output, grey.compute({output.layer->view.value})[0]);
  }
  // A mask is in the pixels of the picture that is explained.
  RunOptions options = context.feed.options;
  options.picture.masks.clear();
  const Job job = context.feed.model.prepare({&*like, 1}, options);
  const Feed& feed = feed_of(job);
  const Output theirs(feed, feed.layer(output.layer->name), {});
  return embedding_of(feed, theirs, JobState::of(job).compute({theirs.layer->view.value})[0]);
}

}  // namespace

Tensor pooling_weights(const Feed& feed, const Output& output) {
  const Layout tokens = all_tokens(feed, output);
  const Tensor placed =
      tokens.arranged(output.layout.stored(Tensor::filled(output.layout.shape(), 1)));
  const int64_t token =
      (std::ranges::find(placed.values(), 0) - placed.values().begin()) / tokens.channels;
  const bool has_token = token < tokens.positions;
  Tensor weights = Tensor::filled(tokens.shape(), has_token ? 0 : 1.F / tokens.positions);
  for (int64_t item = 0; has_token && item < tokens.batch; ++item)
    std::fill_n(weights.data() + (item * tokens.positions + token) * tokens.channels,
                tokens.channels, 1.F);
  return tokens.stored(weights);
}

Target likeness_target(const ExplainContext& context, const Output& output, const Tensor& values,
                       const ExplainOptions& options) {
  if (options.class_name)
    fail<UsageError>(
        "it is an embedding, and has no classes. Compare it with another picture's, with {}",
        option("like"));
  const Tensor own = embedding_of(context.feed, output, values);
  const Tensor other = batch_item(other_embedding(context, output, options.like));
  if (other.size() != own.shape()[1])
    fail<UsageError>("the two embeddings differ in size. Give both one {}", option("size"));

  const Layout layout = all_tokens(context.feed, output);
  const double sign = options.like ? 1 : -1;
  Tensor slopes(layout.shape());
  Target target;
  for (int64_t item = layout.batch - 1; item >= 0; --item) {
    const Tensor mine = batch_item(own, item);
    const double square = dot_product(mine, mine);
    const double lengths = lengths_of(mine, other);
    const double cosine = dot_product(mine, other) / lengths;
    for (int64_t i = 0; i < layout.positions * layout.channels; ++i) {
      const int64_t c = i % layout.channels;
      slopes.data()[item * layout.positions * layout.channels + i] = static_cast<float>(
          sign * (other.data()[c] / lengths - cosine * mine.data()[c] / std::max(square, 1e-30)));
    }
    target.confidence = cosine;
  }
  target.seed =
      elementwise(BinaryOp::multiply, layout.stored(slopes), pooling_weights(context.feed, output));
  target.score = [&context, &output, other, sign](std::span<const Tensor> run, bool) {
    const Tensor all = embedding_of(context.feed, output, run[0]);
    std::vector<double> cosines;
    for (int64_t item = 0; item < all.shape()[0]; ++item) {
      const Tensor mine = batch_item(all, item);
      const double cosine = dot_product(mine, other) / lengths_of(mine, other);
      cosines.push_back(sign > 0 ? cosine : 1 - cosine);
    }
    return cosines;
  };
  const std::filesystem::path* path = options.like ? path_of(*options.like) : nullptr;
  target.headline = options.like ? fmt::format("likeness to {}, {:.2f}",
                                               path ? path->filename().string() : "the other input",
                                               *target.confidence)
                                 : "what sets it apart from plain grey";
  target.description = "the embedding: " + target.headline;
  if (!options.like)
    target.notes.push_back(
        {"an embedding has no classes. To explain its likeness to another picture, give " +
         option("like")});
  return target;
}

}  // namespace cnnscope
