import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** Runs the SQL on standard input in a local cluster, and prints the changelog of each SELECT. */
public class FlinkSql {
  public static void main(String[] args) throws Exception {
    var config = Configuration.fromMap(Map.of(
        "parallelism.default", "1",
        "restart-strategy.type", "none",
        "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1",
        "table.local-time-zone", "UTC"));
    var flink = TableEnvironment.create(EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(config).build());
    for (String text : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).strip().split(";")) {
      String statement = text.strip();
      if (statement.startsWith("SET ")) { // only Flink's own SQL client takes these
        String[] quoted = statement.split("'");
        flink.getConfig().set(quoted[1], quoted[3]);
      } else if (statement.startsWith("SELECT ")) {
        flink.executeSql(statement).collect().forEachRemaining(System.out::println);
      } else {
        flink.executeSql(statement);
      }
    }
  }
}
