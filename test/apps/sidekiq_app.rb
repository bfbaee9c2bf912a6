# Usage: ruby sidekiq_app.rb PORT
#
# A real Sidekiq process: 200 jobs, a scheduled one, a retry, a dead one, and the pages of its Web UI.
require "sidekiq"
require "sidekiq/api"

redis = {url: "redis://127.0.0.1:#{ENV["APP_PORT"] ||= ARGV.fetch(0)}/0"}
Sidekiq.configure_client { |config| config.redis = redis }
Sidekiq.configure_server do |config|
  config.redis = redis
  config.options[:poll_interval_average] = 0.2
end

class Work
  include Sidekiq::Worker
  sidekiq_options retry: 1
  sidekiq_retry_in { 1 }

  def perform(name)
    raise "always" if name == "dead"
    raise "once" if name == "flaky" && Sidekiq.redis { |r| r.incr("tries") } == 1
    Sidekiq.redis { |r| r.sadd?("done", name) }
  end
end

def check_pages
  require "sidekiq/web"
  require "rack/mock"
  %w[/ /busy /queues /retries /scheduled /morgue /stats].each do |path|
    status = Rack::MockRequest.new(Sidekiq::Web).get(path, "rack.session" => {}).status
    abort "#{path} answers #{status}" unless status == 200
  end
end

unless Sidekiq.server?
  Work.perform_bulk((1..200).map { [_1] })
  Work.perform_in(1, "later")
  Work.perform_async("flaky")
  dead = Work.set(retry: 0).perform_async("dead")
  worker = spawn("sidekiq", "-r", File.expand_path(__FILE__), "-c", "5", out: File::NULL, err: File::NULL)
  begin
    finished = 600.times.any? do
      sleep 0.1
      Sidekiq.redis { |r| r.scard("done") } == 202 && Sidekiq::DeadSet.new.find_job(dead)
    end
    abort "the jobs did not finish" unless finished
    abort "the worker has no heartbeat" if Sidekiq::ProcessSet.new.size.zero?
    check_pages
  ensure
    Process.kill("TERM", worker)
    Process.wait(worker)
  end
  puts "ok sidekiq_app"
end
