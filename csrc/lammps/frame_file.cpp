#include "frame_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "domain.h"
#include "update.h"

namespace LAMMPS_NS {
namespace {

// Open for adding to its end. The lock keeps apart the runs that share it.
class LockedFile {
 public:
  explicit LockedFile(const std::string& path, int flags = 0)
      : path_(path), file_(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | flags, 0666)) {
    if (file_ < 0) fail(path_, errno);
    flock(file_, LOCK_EX);  // Some cluster file systems have no locks.
  }
  LockedFile(const LockedFile&) = delete;
  ~LockedFile() { close(file_); }

  void add(const std::string& text) {
    const off_t end = lseek(file_, 0, SEEK_END);
    for (std::size_t done = 0; done < text.size();) {
      const ssize_t count = write(file_, text.data() + done, text.size() - done);
      if (const int cause = errno; count < 0 && cause != EINTR) {
        cut_to(end);
        fail(path_, cause);
      }
      done += std::max<ssize_t>(count, 0);
    }
  }

  void cut_to(off_t size) {
    if (ftruncate(file_, size) != 0) fail(path_, errno);
  }

  [[noreturn]] static void fail(const std::string& path, int cause) {
    throw std::runtime_error("cannot write " + path + ": " + std::strerror(cause));
  }

 private:
  std::string path_;
  int file_;
};

// Reads on to the end of the last frame whose lines are all whole.
std::streamoff end_of_whole_frames(std::istream& file, const std::string& path) {
  std::streamoff end = 0;
  for (std::string line; std::getline(file, line);) {
    const std::string count = utils::trim(line.c_str());  // A crash may leave zero bytes.
    if (count.empty()) continue;
    if (count.find_first_not_of("0123456789") != std::string::npos) {
      throw std::runtime_error(path + " is not an XYZ file, so no frame can be added to it");
    }
    for (long long k = std::atoll(count.c_str()); k >= 0 && file; --k) std::getline(file, line);
    if (file.good()) end = file.tellg();
  }
  return end;
}

}  // namespace

std::string frame_text(LAMMPS* lmp, std::vector<FrameAtom> atoms, const std::string& info) {
  std::sort(atoms.begin(), atoms.end(), [](auto& a, auto& b) { return a.id < b.id; });
  const Domain& box = *lmp->domain;
  char line[512];
  std::snprintf(line, sizeof line,
                "%zu\nLattice=\"%.12g 0 0 %.12g %.12g 0 %.12g %.12g %.12g\" pbc=\"%c %c %c\" "
                "Properties=species:S:1:pos:R:3:id:I:1:doubt:R:1:force_sigma:R:1:novelty:R:1 "
                "step=%lld",
                atoms.size(), box.xprd, box.xy, box.yprd, box.xz, box.yz, box.zprd,
                "FT"[box.xperiodic], "FT"[box.yperiodic], "FT"[box.zperiodic],
                static_cast<long long>(lmp->update->ntimestep));
  std::string text = line + info + "\n";
  for (const FrameAtom& each : atoms) {
    const auto [x, y, z] = each.position;
    std::snprintf(line, sizeof line, "%s %.12g %.12g %.12g %lld %.10g %.10g %.10g\n", each.symbol,
                  x, y, z, static_cast<long long>(each.id), each.doubt, each.sigma, each.novelty);
    text += line;
  }
  return text;
}

bool prepare_frame_file(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0) {  // ASE cannot read an empty file, so none is left.
    const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
    if (access(folder.c_str(), W_OK) != 0) LockedFile::fail(path, errno);
    return false;
  }
  LockedFile locked(path);
  std::ifstream file(path, std::ios::binary);
  const std::streamoff end = end_of_whole_frames(file, path);
  file.clear();
  file.seekg(end);
  const std::string rest(std::istreambuf_iterator<char>(file), {});
  const bool was_cut = !utils::trim(rest).empty();
  if (was_cut) LockedFile(path + ".cut").add(rest + "\n");
  if (!rest.empty()) locked.cut_to(end);  // ASE would stop reading at a blank line.
  return was_cut;
}

void append_frame(const std::string& path, const std::string& text) { LockedFile(path).add(text); }

void replace_frame(const std::string& path, const std::string& text) {
  const std::string unfinished = path + ".part";
  LockedFile(unfinished, O_TRUNC).add(text);
  if (std::rename(unfinished.c_str(), path.c_str()) != 0) LockedFile::fail(path, errno);
}

}  // namespace LAMMPS_NS
