#include <fmt/format.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <optional>
#include <sstream>
#include <utility>

#include "cnnscope/interrupt.h"
#include "cnnscope/serve.h"
#include "core/error.h"
#include "core/text.h"

namespace cnnscope {
namespace {

constexpr const char* kPacketType = "application/octet-stream";
/// Each connection has a thread of its own, so a slow one holds up no other.
constexpr unsigned kMostConnections = 512;
/// A request's headers must fit in this, which bounds what a client without the secret can cost.
constexpr size_t kConnectionBytes = 64 << 10;
constexpr unsigned kStrangerIdleSeconds = 20;

std::string random_token() {
  std::array<uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof bits) != 0) throw Error("the system gave no random numbers");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

/// Takes the same time wherever the first difference is.
bool starts_with_secret(std::string_view text, std::string_view secret) {
  if (text.size() < secret.size()) return false;
  unsigned difference = 0;
  for (size_t i = 0; i < secret.size(); ++i)
    difference |= static_cast<unsigned>(text[i] ^ secret[i]);
  return difference == 0;
}

/// Whether `text` is one to `most` characters from `low` to `high`.
bool is_run_of(std::string_view text, char low, char high, size_t most) {
  return !text.empty() && text.size() <= most &&
         std::ranges::all_of(text, [&](char letter) { return letter >= low && letter <= high; });
}

/// Any port will do, so that a forwarded one works. It is the name that another site cannot have.
bool is_own_host(std::string_view host) {
  const size_t colon = host.find(':');
  return is_one_of(host.substr(0, colon), "127.0.0.1 localhost") &&
         (colon == host.npos || is_run_of(host.substr(colon + 1), '0', '9', 5));
}

/// Whether the system lists the connection between these ports as opened by another user. Root,
/// which port forwarders may run as, can read the secret anyway.
bool is_other_user(int client_port, int server_port) {
  const std::string from = fmt::format(":{:04X}", client_port);
  const std::string to = fmt::format(":{:04X}", server_port);
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      std::array<std::string, 8> columns;
      std::istringstream words(line);
      for (std::string& column : columns) words >> column;
      if (columns[1].ends_with(from) && columns[2].ends_with(to) && columns[7] != "0" &&
          columns[7] != std::to_string(geteuid())) {
        return true;
      }
    }
  }
  return false;
}

struct Request {
  MHD_Connection* connection;
  std::string_view method;
  std::string_view path;

  std::optional<std::string> header(const char* name) const {
    const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value ? std::optional<std::string>(value) : std::nullopt;
  }

  Viewer::Query query() const {
    Viewer::Query pairs;
    const auto add = [](void* to, MHD_ValueKind, const char* key, const char* value) {
      static_cast<Viewer::Query*>(to)->emplace(key, value ? value : "");
      return MHD_YES;
    };
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add, &pairs);
    return pairs;
  }

  int client_port() const {
    const sockaddr* address =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    return ntohs(reinterpret_cast<const sockaddr_in*>(address)->sin_port);
  }
};

struct Reply {
  unsigned status;
  std::string body = {};
  const char* type = "text/plain";
  const char* location = nullptr;
  bool may_be_framed = false;
};

}  // namespace

struct ViewerSite {
  Viewer& viewer;
  const ServeOptions options;
  const std::string root = "/" + random_token() + "/";
  const std::string launch = "/launch/" + random_token();
  const std::string frame = "/frame/" + random_token();
  std::atomic<int> port = 0;
  std::atomic<bool> launched = false;
  std::atomic<bool> may_be_framed = false;
  std::atomic<bool> closing = false;

  /// Judges a request by its headers, before its body is read.
  std::optional<Reply> refusal(const Request& request) const {
    const std::string host = request.header("Host").value_or("");
    if (!is_own_host(host))
      return Reply{403, "This server answers only as 127.0.0.1 or localhost."};
    if (const auto origin = request.header("Origin"); origin && origin != "http://" + host)
      return Reply{403, "This server answers only its own page."};
    if (!starts_with_secret(request.path, root) && !starts_with_secret(request.path, launch) &&
        !starts_with_secret(request.path, frame))
      return Reply{403, "Open the whole address that cnnscope printed."};
    if (request.method != "GET" && request.method != "POST")
      return Reply{405, "Only GET and POST are answered."};
    if (request.header("Transfer-Encoding") || request.header("Content-Encoding"))
      return Reply{411, "An upload must be sent as it is, with its length."};
    const std::string length = request.header("Content-Length").value_or("0");
    if (std::strtoull(length.c_str(), nullptr, 10) > Viewer::kUploadBytes)
      return Reply{413,
                   fmt::format("An upload may have {} MiB at most.", Viewer::kUploadBytes >> 20)};
    return std::nullopt;
  }

  Reply answer(const Request& request, std::string_view upload) {
    const std::shared_ptr<void> guard = options.answer_guard ? options.answer_guard() : nullptr;
    const auto stop_if_closed = [this] {
      if (closing) fail("the viewer was closed");
    };
    const InterruptScope until_closed(stop_if_closed);
    if (request.method == "POST") {
      if (request.path != root + "open") return {404};
      return {200, viewer.open(request.query(), upload), kPacketType};
    }
    if (request.path == launch) {
      // Another user could read the browser's arguments, and be quicker than it.
      if (is_other_user(request.client_port(), port) || launched.exchange(true))
        return {403, "This address works only once. Open the one that cnnscope printed."};
      return {.status = 303, .location = root.c_str()};
    }
    if (request.path == frame) {
      if (is_other_user(request.client_port(), port))
        return {403, "This address works only for the user who started the viewer."};
      return {.status = 303, .location = root.c_str(), .may_be_framed = true};
    }
    if (request.path == root) return {200, viewer.page(), "text/html", nullptr, may_be_framed};
    const std::string question(request.path.substr(root.size()));
    if (!request.path.starts_with(root) || !is_run_of(question, 'a', 'z', 16)) return {404};
    return {200, viewer.answer(question, request.query(), stop_if_closed), kPacketType};
  }
};

namespace {

MHD_Result send_reply(MHD_Connection* connection, Reply reply) {
  MHD_Response* response =
      MHD_create_response_from_buffer(reply.body.size(), reply.body.data(), MHD_RESPMEM_MUST_COPY);
  if (!response) return MHD_NO;
  const std::pair<const char*, const char*> headers[] = {
      {"Cache-Control", "no-store"},
      {"Connection", "close"},
      {"Content-Security-Policy", reply.may_be_framed ? nullptr : "frame-ancestors 'none'"},
      {"Content-Type", reply.type},
      {"Cross-Origin-Resource-Policy", "same-origin"},
      {"Location", reply.location},
      {"X-Content-Type-Options", "nosniff"}};
  for (const auto& [name, value] : headers) {
    if (value) MHD_add_response_header(response, name, value);
  }
  const MHD_Result queued = MHD_queue_response(connection, reply.status, response);
  MHD_destroy_response(response);
  return queued;
}

/// Called with a request's headers, then with each piece of its body, and once more at its end.
MHD_Result on_request(void* served, MHD_Connection* connection, const char* path,
                      const char* method, const char* /*version*/, const char* piece,
                      size_t* piece_size, void** state) try {
  ViewerSite& site = *static_cast<ViewerSite*>(served);
  const Request request{connection, method, path};
  auto* upload = static_cast<std::string*>(*state);
  if (!upload) {
    if (const auto refused = site.refusal(request)) return send_reply(connection, *refused);
    // An answer may take any time to compute.
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    *state = new std::string;
  } else if (*piece_size > 0) {
    upload->append(piece, std::exchange(*piece_size, 0));
  } else {
    return send_reply(connection, site.answer(request, *upload));
  }
  return MHD_YES;
} catch (const std::exception& error) {
  return send_reply(connection, {500, error.what()});
}

void on_request_end(void* /*unused*/, MHD_Connection* /*connection*/, void** state,
                    MHD_RequestTerminationCode /*reason*/) {
  delete static_cast<std::string*>(std::exchange(*state, nullptr));
}

}  // namespace

struct Server::State {
  ViewerSite site;
  MHD_Daemon* daemon = nullptr;
  pid_t process = getpid();

  std::string address_of(const std::string& path) const {
    return fmt::format("http://127.0.0.1:{}{}", site.port.load(), path);
  }
};

Server::Server(Viewer& viewer, const ServeOptions& options) : state_(new State{{viewer, options}}) {
  const int port = options.port;
  if (port < 0 || port > UINT16_MAX)
    fail<UsageError>("{} takes a number from 0 to 65535, not {}", option("port"), port);
  const sockaddr_in loopback{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  // clang-format off
  state_->daemon =
      MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION, port,
                       nullptr, nullptr, on_request, &state_->site,
                       MHD_OPTION_SOCK_ADDR, &loopback,
                       MHD_OPTION_CONNECTION_LIMIT, kMostConnections,
                       MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes,
                       MHD_OPTION_CONNECTION_TIMEOUT, kStrangerIdleSeconds,
                       MHD_OPTION_NOTIFY_COMPLETED, on_request_end, nullptr,
                       MHD_OPTION_END);
  // clang-format on
  if (!state_->daemon)
    fail("cannot listen on port {}. Choose another with {}, or leave it out", port, option("port"));
  state_->site.port = MHD_get_daemon_info(state_->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
}

Server::~Server() {
  // A forked child has none of the threads, and shares the listening socket with its parent.
  if (getpid() != state_->process) return;
  state_->site.closing = true;
  MHD_stop_daemon(state_->daemon);
}

int Server::port() const { return state_->site.port; }

std::string Server::address() const { return state_->address_of(state_->site.root); }

std::string Server::launch_address() const { return state_->address_of(state_->site.launch); }

std::string Server::frame_address() {
  state_->site.may_be_framed = true;
  return state_->address_of(state_->site.frame);
}

}  // namespace cnnscope
