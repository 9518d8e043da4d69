// The families of detectors, and how each is recognised.
#include "model/detector.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/shape.h"
#include "model/conventions.h"
#include "model/head.h"
#include "model/labels.h"

namespace cnnscope {
namespace {

using Table = CandidateTable;

/// The number of the first table that passes the test, or -1.
template <class Test>
int table_where(const Detector& detector, const Test& test) {
  const auto found = std::ranges::find_if(detector.tables, test);
  return found == detector.tables.end() ? -1 : static_cast<int>(found - detector.tables.begin());
}

Detector::Columns all_of_table(const Detector& detector, int table) {
  return {table, 0, detector.tables[table].columns()};
}

bool is_list(const Table& table) { return table.layout.extents.size() == 1 && table.rows() > 1; }

bool is_named_as_scores(const Table& table) {
  return mentions(table.name, "logit score class cls conf");
}

/// How many classes the scores had, before the best were picked from them.
int64_t classes_behind(const Feed& feed, const ColumnSource& score) {
  const Shape& shape = (*feed.graph)[score.node].shape;
  const std::vector<Places> places = feed.main_positions()->of(score.node);
  int64_t classes = 1;
  for (int axis = 0; !places.empty() && axis < rank_of(shape); ++axis)
    classes *= places.back().varies_along(axis) ? 1 : shape[axis];
  return places.empty() && !shape.empty() ? shape.back() : classes;
}

bool before_suppression(Detector& detector, const Feed& feed) {
  const auto& candidates = feed.graph->candidates;
  if (!candidates) return false;
  detector.tables = {{feed, "boxes", candidates->corners}, {feed, "scores", candidates->scores}};
  detector.levels = {{{0, 0, 4}, all_of_table(detector, 1)}};
  return detector.tables[0].columns() == 4 &&
         detector.tables[0].rows() == detector.tables[1].rows();
}

/// Labels, corners and scores, each in an output of its own.
bool is_rt_detr(Detector& detector, const Feed& feed) {
  const int boxes =
      table_where(detector, [](const Table& t) { return is_list(t) && t.columns() == 4; });
  if (boxes < 0 || !detector.tables[boxes].centres.empty()) return false;
  const auto column = [&](bool of_scores) {
    return table_where(detector, [&](const Table& t) {
      return t.columns() == 1 && t.rows() == detector.tables[boxes].rows() &&
             (t.sources[0].is_probability() || mentions(t.name, "score")) == of_scores;
    });
  };
  const int scores = column(true);
  if (scores < 0 || column(false) < 0) return false;
  detector.levels = {{{boxes, 0, 4}, {}, {{scores, 0, 1}}, {column(false), 0, 1}}};
  detector.labelled_classes = classes_behind(feed, detector.tables[scores].sources[0]);
  return true;
}

/// The best few, each as corners, a score and a class.
bool is_end_to_end(Detector& detector, const Feed& feed) {
  const int table = table_where(detector, [](const Table& t) {
    return is_list(t) && t.columns() >= 6 && t.centres.empty() && t.sources[0].picked &&
           !t.sources[5].is_probability() && t.sources[4].node != t.sources[0].node &&
           t.sources[4].node != t.sources[5].node;
  });
  if (table < 0) return false;
  detector.levels = {{{table, 0, 4}, {}, {{table, 4, 1}}, {table, 5, 1}}};
  detector.labelled_classes = classes_behind(feed, detector.tables[table].sources[4]);
  return true;
}

/// One output of boxes and one of scores, for anchors or for queries.
template <bool kHasAnchors>
bool has_boxes_and_scores(Detector& detector, const Feed&) {
  const int boxes = table_where(detector, [](const Table& t) {
    return is_list(t) && t.columns() == 4 && t.centres.empty() != kHasAnchors &&
           !t.sources[0].raw && t.sources[0].is_probability() != kHasAnchors &&
           !is_named_as_scores(t);
  });
  if (boxes < 0) return false;
  const auto is_beside = [&](const Table& t) {
    return &t != &detector.tables[boxes] && t.rows() == detector.tables[boxes].rows();
  };
  int scores = table_where(detector, [&](const Table& t) {
    return is_beside(t) && (t.probabilities_from(0) == t.columns() || is_named_as_scores(t));
  });
  if (scores < 0) scores = table_where(detector, is_beside);
  if (scores < 0 || table_where(detector, [&](const Table& t) {
                      return t.columns() == 4 && t.rows() != detector.tables[boxes].rows();
                    }) >= 0) {
    return false;
  }
  detector.levels = {{{boxes, 0, 4}, all_of_table(detector, scores)}};
  return true;
}

/// One output with a box and its scores in each row, and perhaps mask weights or keypoints.
bool is_yolo_shaped(Detector& detector, const Feed& feed) {
  const auto named = std::ssize(ClassNames(feed.model, {}).names);
  const int number = table_where(detector, [&](const Table& t) {
    return is_list(t) && t.columns() >= 5 &&
           ((t.sources[4].is_probability() && t.sources[0].node != t.sources[4].node) ||
            (t.columns() > 5 && t.sources[5].is_probability() &&
             (*feed.graph)[t.sources[4].node].constant) ||
            (named > 0 && feed.model.metadata().contains("stride") && t.columns() >= 4 + named));
  });
  const auto task = feed.model.metadata().find("task");
  if (number < 0 || (task != feed.model.metadata().end() && task->second == "obb")) return false;
  const Table& table = detector.tables[number];
  int64_t scores = 1 + table.probabilities_from(5);
  if (scores < named) scores = std::min(table.columns() - 4, named + 1);
  // Without a count to go by: YOLOv5 puts the anchors first, and YOLOv8 last.
  const int64_t classes = named == scores || named == scores - 1 ? named : 80;
  const bool has_objectness =
      scores > 1 && scores != classes && (scores == classes + 1 || table.view.channel_axis == 2);
  Detector::Level level{{number, 0, 4}, {number, 4, scores}};
  if (has_objectness) level = {level.boxes, {number, 5, scores - 1}, {{number, 4, 1}}};
  detector.levels = {level};
  return true;
}

/// Its objectness has a convolution of its own, and each cell one anchor.
template <bool kIsDecoded>
bool is_yolox(Detector& detector, const Feed& feed) {
  if (!is_yolo_shaped(detector, feed) || detector.levels[0].factors.empty()) return false;
  const Table& table = detector.tables[detector.levels[0].boxes.table];
  const std::vector<ColumnSource>& sources = table.sources;
  return !table.centres.empty() && table.centres[0] != table.centres[1] &&
         sources[4].is_probability() && sources[4].node != sources[5].node &&
         (kIsDecoded ? sources[2].exponential : sources[0].raw && sources[2].raw);
}

bool is_yolo(Detector& detector, const Feed& feed) {
  return is_yolo_shaped(detector, feed) &&
         (!detector.tables[detector.levels[0].boxes.table].sources[0].raw ||
          feed.model.metadata().contains("stride"));
}

/// The scores among tables that share their rows: every run of probabilities, or else logits.
Detector::Level scores_among(const Detector& detector, const std::vector<int>& tables) {
  Detector::Level level;
  const auto add = [&](const Detector::Columns& run) {
    if (run.count == 1) level.factors.push_back(run);
    if (run.count > std::max<int64_t>(level.classes.count, 1)) level.classes = run;
  };
  for (const int number : tables) {
    const Table& table = detector.tables[number];
    // Four columns beside others are a box's, whatever their activation.
    const bool is_box = tables.size() > 1 && table.columns() == 4 && !is_named_as_scores(table);
    for (int64_t first = 0, end = 0; !is_box && first < table.columns(); first = end) {
      while (end < table.columns() && table.sources[end].node == table.sources[first].node) ++end;
      if (table.sources[first].is_probability()) add({number, first, end - first});
    }
  }
  for (const bool by_name : {true, false}) {
    for (const int number : tables) {
      const Table& table = detector.tables[number];
      const bool suits =
          by_name ? is_named_as_scores(table)
                  : table.columns() == 1 || (tables.size() == 2 && table.columns() % 4 != 0);
      if (suits && !level.has_scores()) add(all_of_table(detector, number));
    }
  }
  return level;
}

/// Any other head that scores each anchor, beside numbers that are not scores.
bool is_dense(Detector& detector, const Feed& feed) {
  bool shows = feed.options.task == "boxes";
  std::vector<bool> taken(detector.tables.size());
  for (size_t i = 0; i < taken.size(); ++i) {
    const Table& first = detector.tables[i];
    if (taken[i] || first.centres.empty()) continue;
    const bool is_map = first.folded.is_placed() && first.folded.channels == first.columns();
    const bool is_coarse = !is_map || first.folded.to_input[0].scale >= 3.5;
    std::vector<int> tables;
    int64_t others = 0;
    for (size_t j = i; j < taken.size(); ++j) {
      const Table& table = detector.tables[j];
      if (table.rows() != first.rows() || table.centres.empty()) continue;
      taken[j] = true;
      tables.push_back(static_cast<int>(j));
      others += table.columns();
    }
    Detector::Level level = scores_among(detector, tables);
    if (shows && !level.has_scores()) level.classes = all_of_table(detector, tables[0]);
    const int64_t scores = level.classes.count + std::ssize(level.factors);
    if (scores == 0) continue;
    others -= scores;
    const bool repeats = tables.size() > 1 && std::ranges::all_of(tables, [&](int j) {
                           return detector.tables[j].columns() == first.columns();
                         });
    const bool is_scored = first.probabilities_from(0) > 0 || first.view.order.size() > 2;
    shows |= (is_coarse && others >= 4 && !repeats) || (!is_map && is_scored);
    detector.levels.push_back(level);
  }
  return shows && !detector.levels.empty();
}

constexpr float kNever = 1;

/// The first that recognises a model is its family.
constexpr DetectorFamily kFamilies[] = {
    {"a detector with its own suppression", before_suppression, BoxForm::corners, 0.4F, 0.5F},
    {"RT-DETR", is_rt_detr, BoxForm::corners, 0.4F, kNever},
    {"an end-to-end YOLO", is_end_to_end, BoxForm::corners, 0.25F, kNever, "unit", "letterbox"},
    {"DETR", has_boxes_and_scores<false>, BoxForm::centre_and_size, 0.5F, kNever, "torch",
     "stretch"},
    {"YOLOX", is_yolox<false>, BoxForm::from_cell, 0.3F, 0.45F, "raw", "letterbox", true},
    {"YOLOX", is_yolox<true>, BoxForm::centre_and_size, 0.3F, 0.45F, "raw", "letterbox", true},
    {"YOLO", is_yolo, BoxForm::centre_and_size, 0.25F, 0.45F, "unit", "letterbox"},
    {"SSD", has_boxes_and_scores<true>, BoxForm::corners, 0.5F, 0.45F},
    {"a dense head", is_dense, BoxForm::unknown, 0.4F, kNever},
};

}  // namespace

std::shared_ptr<const Detector> find_detector(const Feed& feed) {
  const Graph& graph = *feed.graph;
  const auto has_rows = [&](const NamedView& output) {
    const Layout layout(graph, output.view, feed.batch);
    return layout.positions > 1 || !feed.main_positions()->of(output.view.value).empty();
  };
  if (feed.main_input().layout.extents.size() != 2 ||
      (!graph.candidates && std::ranges::none_of(graph.outputs, has_rows))) {
    return nullptr;
  }
  Detector outputs;
  for (const NamedView& output : graph.outputs) {
    const Node& node = graph[output.view.value];
    if (element_count(node.shape) > 0 && node.shape.size() > 1 &&
        !ends_in_features(graph, output.view.value)) {
      outputs.tables.emplace_back(feed, output.name, output.view);
    }
  }
  for (const DetectorFamily& family : kFamilies) {
    const auto detector = std::make_shared<Detector>(outputs);
    detector->family = &family;
    if (family.recognize(*detector, feed)) return detector;
  }
  return nullptr;
}

std::optional<StatedInput> family_input(const Feed& feed) {
  // Every family with an input of its own has such an output. Other models are spared the search.
  const auto is_table = [](const NamedView& output) { return output.view.order.size() == 3; };
  const auto detector =
      std::ranges::any_of(feed.graph->outputs, is_table) ? feed.detector() : nullptr;
  if (!detector || detector->family->range.empty()) return {};
  const DetectorFamily& family = *detector->family;
  const Preprocessing range = convention(family.range, 3);
  return StatedInput{.source = fmt::format("the usual code for {}", family.name),
                     .fit = {.name = std::string(family.fit),
                             .resize = family.fit == "stretch" ? "pillow-bilinear" : "bilinear",
                             .fills_at_end = family.as_yolox},
                     .mean = range.mean,
                     .std = range.std,
                     .bgr = family.as_yolox};
}

}  // namespace cnnscope
