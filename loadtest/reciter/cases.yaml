# What the reciting model learns. All of it is model-written.

# Each call has a tool of its own. An argument is [value, schema, description], or
# [schema, description] if the call leaves it out. `optional` names those that are not required.
short:
  - ask: How long does it take to drive from Lyon to Turin if I avoid toll roads?
    tool: [estimate_driving_time, Estimate how long a drive between two places takes in usual traffic.]
    arguments:
      origin: [Lyon, string, The town or address where the drive begins.]
      destination: [Turin, string, The town or address where the drive ends.]
      avoid_tolls: [true, boolean, Whether to keep off roads that charge a toll. Default is false.]
    optional: [avoid_tolls]
  - ask: What would I pay each month on a loan of $185,000 at 4.5% over 25 years?
    tool: [loan.monthly_payment, Work out the fixed monthly payment that repays a loan with interest.]
    arguments:
      principal: [185000, integer, The amount that is borrowed in dollars.]
      annual_rate: [0.045, number, The yearly rate of interest as a fraction of one.]
      years: [25, integer, The number of years over which the loan is repaid.]
  - ask: Find me a vegetarian recipe with chickpeas and spinach that takes under 30 minutes.
    tool: [search_recipes, Search a collection of recipes by their ingredients and cooking time.]
    arguments:
      ingredients: [[chickpeas, spinach], {type: array, items: {type: string}}, Ingredients that the recipe must use.]
      diet: [vegetarian, {type: string, enum: [any, vegetarian, vegan, gluten_free]}, The diet that the recipe must suit.]
      max_minutes: [30, integer, The longest cooking time in minutes.]
    optional: [diet, max_minutes]
  - ask: Work out the kinetic energy of a 1200 kg car that is moving at 27 m/s.
    tool: [physics.kinetic_energy, Calculate the kinetic energy of a moving body from its mass and speed.]
    arguments:
      mass: [1200, integer, The mass of the body in kilograms.]
      velocity: [27, integer, The speed of the body in metres per second.]
      unit: [string, The unit of the result. Default is joules.]
  - ask: Book a table for four at Casa Marisol on March 14, 2027.
    tool: [reserve_table, Reserve a table at a restaurant for a party on a given day.]
    arguments:
      restaurant: [Casa Marisol, string, The name of the restaurant.]
      date: ["2027-03-14", string, The day of the visit in the form YYYY-MM-DD.]
      guests: [4, integer, How many people the table must seat.]
      note: [string, Any wish to pass on to the staff.]
  - ask: Who scored the most goals in the Bundesliga in the 2018 season?
    tool: [football.top_scorer, Look up the player with the most goals in a league and season.]
    arguments:
      league: [Bundesliga, string, The name of the league or competition.]
      season: [2018, integer, The year in which the season began.]
      team: [string, Limit the search to the players of this team. Default is all teams.]
  - ask: Give me the standard deviation of the sample 12, 15, 9, 22 and 17.
    tool: [standard_deviation, Calculate the standard deviation of a list of measurements.]
    arguments:
      values: [[12, 15, 9, 22, 17], {type: array, items: {type: number}}, The measurements to summarise.]
      is_sample: [true, boolean, Whether the values are a sample and not the whole population.]
    optional: [is_sample]
  - ask: Translate 'the library closes at noon' from English into Portuguese.
    tool: [translate_text, Translate a short text from one natural language into another.]
    arguments:
      text: [the library closes at noon, string, The words that are to be translated.]
      source_language: [English, string, The language in which the text is written.]
      target_language: [Portuguese, string, The language to translate the text into.]
  - ask: Show me how Toyota shares have closed over the last 10 days.
    tool: [market.price_history, Retrieve the recent daily prices of a share from its exchange.]
    arguments:
      ticker: [TM, string, The symbol under which the share is traded.]
      days: [10, integer, How many trading days to go back.]
      price_type: [close, {type: string, enum: [open, close, high, low]}, Which price of each day to give.]
    optional: [price_type]
  - ask: I need a hotel in Seattle for 3 nights, with at least 4 stars.
    tool: [hotels.find_available, Find the hotels in a city that have a room free for a stay.]
    arguments:
      location: ["Seattle, WA", string, "The city and state, such as Austin, TX."]
      nights: [3, integer, The length of the stay in nights.]
      min_stars: [4, integer, The lowest rating to accept from one to five.]
      max_price: [number, The highest price for one night in dollars.]
    optional: [min_stars]
  - ask: How many grams of sodium chloride do I need for 250 ml of a 0.2 molar solution?
    tool: [solute_mass, Calculate the mass of a compound that a solution of some strength needs.]
    arguments:
      formula: [NaCl, string, The chemical formula of the compound to dissolve.]
      volume_ml: [250, integer, The volume of the solution in millilitres.]
      molarity: [0.2, number, The strength of the solution in moles per litre.]
  - ask: Which treaties did Sweden sign between 1648 and 1721?
    tool: [history.list_treaties, List the treaties that a country signed within a span of years.]
    arguments:
      country: [Sweden, string, The country that was a party to the treaties.]
      start_year: [1648, integer, The first year of the span.]
      end_year: [1721, integer, The last year of the span.]
  - ask: Play the album Winter Harbour by Nadia Okafor on the kitchen speaker.
    tool: [play_album, Start playing an album of music on one of the speakers in the house.]
    arguments:
      title: [Winter Harbour, string, The title of the album.]
      artist: [Nadia Okafor, string, The person or band that recorded it.]
      room: [kitchen, string, The room whose speaker should play. Default is the living room.]
      shuffle: [boolean, Whether to play the tracks in a random order.]
    optional: [room]
  - ask: What is the volume of a cone that has a radius of 7 cm and is 18 cm tall?
    tool: [geometry.cone_volume, Calculate the volume of a right circular cone from its radius and height.]
    arguments:
      radius: [7, integer, The radius of the base of the cone.]
      height: [18, integer, The distance from the base to the tip.]
      decimals: [integer, How many decimal places to round the result to. Default is 2.]
  - ask: Open an urgent ticket for the billing team, since invoices are being sent twice.
    tool: [create_support_ticket, Open a ticket in the help desk and assign it to a team.]
    arguments:
      summary: [Invoices are being sent twice, string, One line that describes the problem.]
      team: [billing, string, The team that should take the ticket.]
      priority: [high, {type: string, enum: [low, normal, high]}, How soon the ticket needs attention.]
  - ask: Will it rain in Wellington during the next five days? Use metric units, please.
    tool: [weather.precipitation_forecast, Get the forecast of rain and snow for a place over the coming days.]
    arguments:
      city: [Wellington, string, The city for which the forecast is wanted.]
      days: [5, integer, The number of days that the forecast should cover.]
      units: [metric, {type: string, enum: [metric, imperial]}, The system of units. Default is imperial.]
    optional: [units]
  - ask: Where does the sequence GATTACAGGC occur in the mouse genome?
    tool: [genome.locate_sequence, Find the places in a reference genome where a DNA sequence occurs.]
    arguments:
      sequence: [GATTACAGGC, string, The bases to search for.]
      species: [mouse, string, The organism whose genome is searched.]
      mismatches: [integer, How many bases may differ in a match. Default is 0.]
  - ask: How much is 640 Swiss francs in Canadian dollars at today's rate?
    tool: [exchange.convert_amount, Convert a sum of money between two currencies at the latest rate.]
    arguments:
      amount: [640, number, The sum of money to convert.]
      from_currency: [CHF, string, The three-letter code of the currency that is held.]
      to_currency: [CAD, string, The three-letter code of the currency that is wanted.]
  - ask: Look for appeal court rulings on trade secrets in Ohio since 2015.
    tool: [search_court_rulings, Search the published rulings of state courts by their subject.]
    arguments:
      topic: [trade secrets, string, The legal subject of the rulings.]
      state: [Ohio, string, The state whose courts are searched.]
      since_year: [2015, integer, The earliest year to include.]
      court: [appellate, {type: string, enum: [trial, appellate, supreme]}, The level of the court.]
    optional: [since_year, court]
  - ask: How many calories does someone of 68 kg burn by swimming for 45 minutes?
    tool: [fitness.calories_burned, Estimate the energy that a person uses during an activity.]
    arguments:
      activity: [swimming, string, The kind of exercise that is done.]
      weight_kg: [68, integer, The weight of the person in kilograms.]
      duration_minutes: [45, integer, How long the exercise lasts in minutes.]
  - ask: Get the name and email of every row in the customers table, 50 at most.
    tool: [database.select_rows, Read some columns of the rows in a table of the database.]
    arguments:
      table: [customers, string, The name of the table to read from.]
      columns: [[name, email], {type: array, items: {type: string}}, The columns to return for each row.]
      limit: [50, integer, The largest number of rows to return.]
      order_by: [string, The column by which the rows are sorted.]
    optional: [limit]
  - ask: Which museum holds Vermeer's painting The Milkmaid these days?
    tool: [art.find_artwork_location, Find the museum or collection that holds a work of art.]
    arguments:
      title: [The Milkmaid, string, The title by which the work is known.]
      artist: [Johannes Vermeer, string, The full name of the artist who made it.]
      include_loans: [boolean, Whether to list temporary loans too. Default is false.]
  - ask: What is the chance of getting exactly 6 heads when I toss a fair coin 14 times?
    tool: [binomial_probability, Calculate the chance of a number of successes in independent trials.]
    arguments:
      trials: [14, integer, How many times the experiment is repeated.]
      successes: [6, integer, The exact number of successes that is asked about.]
      probability: [0.5, number, The chance of success in one trial.]
  - ask: Remind me to renew my passport on Friday at 9 in the morning.
    tool: [set_reminder, Set a reminder that goes off on a day of the coming week.]
    arguments:
      message: [Renew my passport, string, The words to show when the reminder goes off.]
      weekday: [Friday, string, The day of the week on which it goes off.]
      time: ["09:00", string, The time of day on the 24-hour clock.]
      repeat: [boolean, Whether it goes off every week. Default is false.]

code:
  - ask: Write a small cache that drops the entry used least recently, in cache.py.
    path: cache.py
    content: |
      """A mapping of limited size that forgets its oldest entries."""

      from collections import OrderedDict


      class RecentCache:
          def __init__(self, capacity: int = 128) -> None:
              if capacity < 1:
                  raise ValueError("the capacity must be positive")
              self.capacity = capacity
              self.hits = self.misses = 0
              self._entries = OrderedDict()

          def get(self, key, default=None):
              if key not in self._entries:
                  self.misses += 1
                  return default
              self.hits += 1
              self._entries.move_to_end(key)
              return self._entries[key]

          def put(self, key, value) -> None:
              self._entries[key] = value
              self._entries.move_to_end(key)
              while len(self._entries) > self.capacity:
                  self._entries.popitem(last=False)

          def hit_rate(self) -> float:
              asked = self.hits + self.misses
              return self.hits / asked if asked else 0.0
  - ask: I need Dijkstra's algorithm for a weighted graph. Put it in routes.py.
    path: routes.py
    content: |
      import heapq
      import math


      def shortest_path(graph, start, goal):
          """Return the cost and the nodes of the cheapest way, or None."""
          if start not in graph:
              raise KeyError(f"unknown node: {start!r}")
          best = {start: 0}
          came_from = {}
          frontier = [(0, start)]
          while frontier:
              cost, node = heapq.heappop(frontier)
              if node == goal:
                  path = [node]
                  while path[-1] in came_from:
                      path.append(came_from[path[-1]])
                  return cost, path[::-1]
              if cost > best[node]:
                  continue  # A cheaper way here was found meanwhile.
              for neighbour, weight in graph.get(node, {}).items():
                  total = cost + weight
                  if total < best.get(neighbour, math.inf):
                      best[neighbour] = total
                      came_from[neighbour] = node
                      heapq.heappush(frontier, (total, neighbour))
          return None
  - ask: Create retry.js, with a fetch that tries again after a growing pause.
    path: retry.js
    content: |
      const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

      // Only overload and faults of the server are worth another attempt.
      function isTemporary(status) {
        return status === 429 || status >= 500;
      }

      export async function fetchWithRetry(url, options = {}, attempts = 5) {
        let lastError;
        for (let attempt = 0; attempt < attempts; attempt += 1) {
          try {
            const response = await fetch(url, options);
            if (!isTemporary(response.status)) {
              return response;
            }
            lastError = new Error(`HTTP ${response.status} from ${url}`);
          } catch (error) {
            if (error.name === "AbortError") throw error;
            lastError = error;
          }
          const ceiling = Math.min(8000, 250 * 2 ** attempt);
          console.warn(`attempt ${attempt + 1} of ${attempts} failed`);
          await sleep(Math.random() * ceiling);
        }
        throw lastError;
      }
  - ask: Make a script, totals.py, that sums a CSV file of expenses by category.
    path: totals.py
    content: |
      import argparse
      import csv
      from collections import defaultdict
      from decimal import Decimal


      def read_totals(filename):
          totals = defaultdict(Decimal)
          with open(filename, newline="", encoding="utf-8") as file:
              for row in csv.DictReader(file):
                  category = row["category"].strip().lower() or "other"
                  totals[category] += Decimal(row["amount"])
          return totals


      def main():
          parser = argparse.ArgumentParser(description="Sum expenses by category.")
          parser.add_argument("filename")
          totals = read_totals(parser.parse_args().filename)
          for name in sorted(totals, key=totals.get, reverse=True):
              print(f"{name:<20} {totals[name]:>10.2f}")
          if not totals:
              raise SystemExit("the file holds no expenses")
          print("-" * 31)
          print(f"{'in all':<20} {sum(totals.values()):>10.2f}")


      if __name__ == "__main__":
          main()

# The prompt shows `before`, `old` and `after` as one file. The call replaces `old` with a copy
# that has one `change`.
edit:
  - ask: Orders should ship free from 75, and no longer from 50.
    path: checkout.py
    before: |+
      from decimal import Decimal

      TAX_RATE = Decimal("0.19")


    old: |
      def order_total(items, coupon=None):
          subtotal = sum(item.price * item.quantity for item in items)
          if coupon is not None and coupon.is_valid():
              subtotal -= min(coupon.amount, subtotal)
          shipping = Decimal(0) if subtotal >= 50 else Decimal("4.90")
          tax = (subtotal + shipping) * TAX_RATE
          return round(subtotal + shipping + tax, 2)
    after: |2


      def is_empty(items):
          return not any(item.quantity for item in items)
    change: [">= 50", ">= 75"]
  - ask: A line without an equals sign should be logged as a warning.
    path: settings.py
    before: |+
      import logging

      log = logging.getLogger(__name__)


    old: |
      def parse_settings(text):
          settings = {}
          for number, line in enumerate(text.splitlines(), 1):
              if not line.strip() or line.startswith("#"):
                  continue
              name, equals, value = line.partition("=")
              if not equals:
                  log.debug("skipping line %d", number)
                  continue
              settings[name.strip().lower()] = value.strip()
          return settings
    after: |2


      def load_settings(path):
          return parse_settings(path.read_text())
    change: [log.debug, log.warning]
  - ask: The search misses the last element. Fix the condition of the loop.
    path: search.go
    before: |+
      package search

      // Find gives the index of target in a sorted slice, or -1.
    old: |
      func Find(values []int, target int) int {
          low, high := 0, len(values)-1
          for low < high {
              middle := low + (high-low)/2
              if values[middle] == target {
                  return middle
              } else if values[middle] < target {
                  low = middle + 1
              } else {
                  high = middle - 1
              }
          }
    after: |2
          return -1
      }
    change: [low < high, low <= high]

chat:
  - ask: Why does the sea have two high tides a day?
    reply: >-
      The Moon pulls on every part of the Earth, but not equally. Water on the near side is drawn a
      little more strongly than the planet as a whole, and water on the far side a little less. The
      result is that the oceans are stretched into two bulges, one facing the Moon and one facing away.
      As the Earth turns, a harbour passes through both of them, so it sees high water about every
      twelve and a half hours. The extra half hour is there because the Moon has moved along its orbit
      in the meantime. The Sun does the same thing with somewhat under half the strength. When the two
      line up, at new and full moon, their effects add and we get spring tides; when they stand at
      right angles, we get the gentler neap tides. Real coasts complicate this picture a great deal.
      Continents block the bulges, and each basin sloshes at its own natural pace, which is why some
      bays rise by many metres while a few places have only one tide each day.
  - ask: Explain what an index does for a database, and what it costs.
    reply: >-
      Without an index, a database that is asked for one customer has to read every row of the table
      and test it. An index is a second structure, usually a shallow tree, that keeps the values of a
      column in order together with pointers to their rows. A search starts at the root and follows a
      handful of pages down to the right leaf, so even a hundred million records need only four or five
      reads. Since the entries are sorted, the same tree also answers questions about ranges and can
      return results in order for free. The price is paid elsewhere. Each insert, update or delete must
      now change the index too, which slows writing, and the extra pages take up disk and memory. An
      index on a column with few distinct values rarely helps, as the planner will prefer a plain scan.
      A sensible habit is to look at the slowest queries first, add what they need, and remove whatever
      the statistics show that nobody uses.
  - ask: How should I look after a young apple tree in its first year?
    reply: >-
      Water matters most. The roots have not yet spread beyond the planting hole, so give the tree a
      full bucket once a week from spring until the leaves fall, and twice as often during a dry spell.
      Pour slowly, to let it soak in deep. Keep a circle about a metre wide clear of grass, which
      competes fiercely, and cover that ground with compost or wood chips, leaving a gap around the
      trunk so the bark stays dry. Tie the stem loosely to a low stake, and check every few months that
      the tie is not cutting in. If rabbits or deer visit your garden, fit a guard before winter. It may
      feel harsh, but pinch off any fruit that sets this season, because the energy is better spent on
      wood. Leave pruning until the tree is dormant. Then choose four or five well spaced branches to
      form an open bowl, shorten them by a third, and take out anything broken or crossing.
  - ask: Tell me how the printing press changed Europe.
    reply: >-
      Before the middle of the fifteenth century, a book was copied by a scribe over many months and
      could cost as much as a field. Movable metal type let one workshop turn out hundreds of identical
      copies in that time, and within fifty years presses were running in more than two hundred towns.
      Prices fell, and reading spread from clergy and nobles to merchants and craftsmen. Scholars in
      distant cities could now refer to the same page of the same edition, compare their observations
      against the same tables, and correct mistakes in the next printing, which helped science become a
      shared enterprise. Cheap pamphlets carried religious argument faster than any authority could
      answer it, and rulers responded with licences and lists of banned works. Printers also had to
      choose among dialects and spellings to reach the widest market, and their choices gradually
      hardened into national languages. Newspapers, copyright and public opinion all grew from this trade.
