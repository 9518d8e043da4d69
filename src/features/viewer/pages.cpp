// The page that asks a server, and the one that holds its own answers.
#include <isa-l/igzip_lib.h>
#include <zlib.h>

#include <cmath>

#include "cnnscope/viewer.h"
#include "core/files.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "model/job.h"
#include "model/layout.h"
#include "render/palette.h"
#include "render/web_page.h"

namespace cnnscope {
namespace {

constexpr int64_t kReportSide = 64;

std::string viewer_page(const Job& job, nlohmann::json data) {
  for (const std::string_view name : colour_map_names()) {
    const Palette colours = colour_map(name);
    data["colours"].push_back(
        {name, base64({reinterpret_cast<const char*>(colours.data()), sizeof colours})});
  }
  return web_page("viewer", feed_of(job).model.path().filename().string() + " · cnnscope",
                  json_line(data));
}

std::string deflated_base64(std::string bytes) {
  std::string packed(compressBound(bytes.size()), '\0');
  std::vector<uint8_t> scratch(ISAL_DEF_LVL1_DEFAULT);
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_stateless_init(stream.get());
  stream->level = 1;
  stream->level_buf = scratch.data();
  stream->level_buf_size = scratch.size();
  stream->gzip_flag = IGZIP_ZLIB;
  stream->next_in = reinterpret_cast<uint8_t*>(bytes.data());
  stream->avail_in = bytes.size();
  stream->next_out = reinterpret_cast<uint8_t*>(packed.data());
  stream->avail_out = packed.size();
  if (isal_deflate_stateless(stream.get()) != COMP_OK) fail("the report cannot be compressed");
  return base64(std::string_view(packed).substr(0, stream->total_out));
}

/// The most that each layer may have for all to fit in `total`. What small ones leave goes to
/// others.
Allowance share_out(const std::vector<Layout>& layouts, int64_t total) {
  const auto fits = [&](const Allowance& allowance) {
    int64_t bytes = 0;
    for (const Layout& layout : layouts)
      bytes += Thinning(layout.extents, layout.channels, allowance).bytes;
    return bytes <= total;
  };
  Allowance allowance{kLiveAllowance.side, total};
  while (allowance.side > kReportSide && !fits(allowance)) allowance.side /= 2;
  while (allowance.bytes > 0 && !fits(allowance)) allowance.bytes = allowance.bytes * 9 / 10;
  return allowance;
}

std::string describe_thinning(const std::vector<Layout>& layouts, const Allowance& allowance) {
  int64_t shrunk = 0;
  int64_t cut = 0;
  int64_t sliced = 0;
  for (const Layout& layout : layouts) {
    const Thinning thinning(layout.extents, layout.channels, allowance);
    shrunk += thinning.step > 1 ? 1 : 0;
    cut += thinning.channels < layout.channels ? 1 : 0;
    sliced += layout.extents.size() > 2 ? 1 : 0;
  }
  std::string text;
  const auto mention = [&](int64_t count, std::string_view what) {
    if (count > 0)
      text += fmt::format("{}{} in {} of {} layers", text.empty() ? "" : "; ", what, count,
                          layouts.size());
  };
  mention(cut, "only the strongest channels");
  mention(shrunk, fmt::format("maps shrunk to about {} pixels a side", allowance.side));
  mention(sliced, "only the middle slice");
  return text;
}

}  // namespace

std::string Viewer::page() const { return viewer_page(job(), {{"uploadLimit", kUploadBytes}}); }

Report report_page(const ViewerRun& run, double megabytes) {
  constexpr double kMostMegabytes = 256;
  if (std::isnan(megabytes) || megabytes <= 0 || megabytes > kMostMegabytes) {
    fail<UsageError>("a report's size must be above 0 and at most {} megabytes", kMostMegabytes);
  }
  const Job& job = run.job();
  const Graph& graph = *feed_of(job).graph;
  std::vector<Layout> layouts;
  layouts.reserve(graph.layers.size());
  for (const Layer& layer : graph.layers) layouts.push_back(run.layout_of(layer.view));
  const Allowance allowance = share_out(layouts, static_cast<int64_t>(megabytes * 1e6));

  nlohmann::json packets = {{"run", deflated_base64(run.overview())}};
  job.stream(job.select({}), [&](const LayerValues& layer) {
    packets[fmt::format("maps {}", layer.index)] =
        deflated_base64(packet_or_error([&] { return run.maps(layer, std::nullopt, allowance); }));
    if (const auto kernels = run.kernels(layer.index, allowance.bytes / 4)) {
      packets[fmt::format("kernels {}", layer.index)] = deflated_base64(*kernels);
    }
  });
  const std::string thinned = describe_thinning(layouts, allowance);
  return {viewer_page(job, {{"packets", std::move(packets)}, {"thinned", thinned}}), thinned};
}

void Report::save(const std::filesystem::path& path) const { write_file(path, html); }

}  // namespace cnnscope
