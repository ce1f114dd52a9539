{
  description = "Reproducible dataset preparation for machine learning";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { nixpkgs, ... }:
    let
      mkFlake = import ./prepare { inherit nixpkgs; };

      snli = {
        dataset = "stanfordnlp/snli";
        rev = "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b";
        files = {
          "plain_text/test-00000-of-00001.parquet" = "sha256-Rpbe2oUcTSOF8mtY8uE/ntnwjqe0Kj9MK5ep0IRIh4w=";
          "plain_text/train-00000-of-00001.parquet" = "sha256-75p7JdlzkKYq7aer4mrshkBgD1C4GOrrkQcJfWCsZiA=";
          "plain_text/validation-00000-of-00001.parquet" = "sha256-APXtjertAH/vMCLwIVsofvurgVsbsxrD8/9PQSnUH/4=";
        };
      };

      own = mkFlake {
        datasets.snli = {
          src = snli;
          prepare = {
            GPU = "any";
            directoryPath = ./datasets/snli;
            drop = [ "corpus.pkl" ];
            commands = ''
              python clean.py
            '';
          };
        };

        # The same script on a few model-written pairs, so that it needs no download.
        datasets.sample = {
          src = ./datasets/sample/data;
          prepare = {
            directoryPath = ./datasets/snli;
            drop = [ "corpus.pkl" ];
            commands = ''
              python clean.py
            '';
          };
        };

        datasets.snli-eval = {
          src = snli;
          prepare = {
            copyDatasets = [ "snli" ];
            directoryPath = ./datasets/snli-eval;
            drop = [ "*.pkl" ];
            commands = "python encode.py";
          };
        };

        trainings.classifier = {
          copyDatasets = [
            "snli"
            "snli-eval"
          ];
          directoryPath = ./datasets/classifier;
          drop = [
            "weights.npy"
            "metrics.json"
          ];
          commands = "python train.py";
          configurations = {
            quick = {
              epochs = 1;
              rate = 0.5;
            };
            patient = {
              epochs = 5;
              rate = 0.25;
            };
          };
        };

        datasets.pretrain-clean = {
          src = ./datasets/pretrain/data;
          prepare = {
            shards = "files";
            directoryPath = ./datasets/pretrain/clean;
            env.SHORTEST = "50";
            drop = [ "clean.jsonl" ];
            commands = "python clean.py";
          };
        };

        datasets.pretrain-tokenizer = {
          src.from = "pretrain-clean";
          prepare = {
            directoryPath = ./datasets/pretrain/tokenizer;
            env.VOCAB_SIZE = "32768";
            drop = [ "tokenizer.json" ];
            commands = "python train.py";
          };
        };

        datasets.pretrain = {
          src.from = "pretrain-clean";
          prepare = {
            shards = "files";
            copyDatasets = [ "pretrain-tokenizer" ];
            directoryPath = ./datasets/pretrain/tokens;
            drop = [ "tokens.*" ];
            commands = "python encode.py";
          };
        };

        # The files of these three are toys. Pin real ones in their place.
        datasets.crawl-blocked.src = ./datasets/crawl/blocked;
        datasets.crawl-model.src = ./datasets/crawl/model;
        datasets.crawl-tests.src = ./datasets/crawl/tests;

        datasets.crawl-text = {
          src = ./datasets/crawl/data;
          prepare = {
            shards = "files";
            copyDatasets = [ "crawl-blocked" ];
            pythonPackages = [
              "eldc"
              "fastwarc"
              "selectolax==1.0.2"
              "w3lib"
            ];
            directoryPath = ./datasets/crawl/text;
            drop = [ "pages.jsonl" ];
            commands = "python extract.py";
          };
        };

        datasets.crawl-unique = {
          src.from = "crawl-text";
          dedup.threshold = 0.8;
        };

        datasets.crawl-lines = {
          src.from = "crawl-unique";
          dedup = {
            unit = "line";
            maxCopies = 6;
          };
        };

        datasets.crawl-scored = {
          src.from = "crawl-lines";
          prepare = {
            shards = "files";
            copyDatasets = [ "crawl-model" ];
            pythonPackages = [ "fasttext-predict" ];
            directoryPath = ./datasets/crawl/score;
            env.LABEL = "hq";
            drop = [ "pages.jsonl" ];
            commands = "python grade.py";
          };
        };

        datasets.crawl-best = {
          src.from = "crawl-scored";
          top = {
            by = "score";
            share = 0.8;
          };
        };

        datasets.crawl-clean = {
          src.from = "crawl-best";
          prepare = {
            shards = "files";
            copyDatasets = [ "crawl-tests" ];
            directoryPath = ./datasets/crawl/clean;
            drop = [ "pages.jsonl" ];
            commands = "python clean.py";
          };
        };

        datasets.crawl-shuffled = {
          src.from = "crawl-clean";
          shuffle.seed = 0;
        };

        datasets.crawl = {
          src.from = "crawl-shuffled";
          prepare = {
            shards = "files";
            copyDatasets = [ "smollm2-tokenizer" ];
            directoryPath = ./datasets/crawl/tokens;
            drop = [ "tokens.*" ];
            commands = "python encode.py";
          };
        };

        datasets.web-clean = {
          src = ./datasets/web/data;
          prepare = {
            shards = "files";
            pythonPackages = [ "eldc" ];
            directoryPath = ./datasets/web/clean;
            drop = [ "clean.jsonl" ];
            commands = "python clean.py";
          };
        };

        datasets.web-unique = {
          src.from = "web-clean";
          dedup.threshold = 0.8;
        };

        datasets.snli-test.src = snli // {
          files = builtins.intersectAttrs { "plain_text/test-00000-of-00001.parquet" = null; } snli.files;
        };

        datasets.web-splits = {
          src.from = "web-unique";
          prepare = {
            shards = "files";
            copyDatasets = [ "snli-test" ];
            directoryPath = ./datasets/web/split;
            drop = [ "*.jsonl" ];
            commands = "python split.py";
          };
        };

        datasets.web-tokenizer = {
          src.from = "web-splits";
          prepare = {
            directoryPath = ./datasets/web/tokenizer;
            env.VOCAB_SIZE = "32768";
            drop = [ "tokenizer.json" ];
            commands = "python train.py";
          };
        };

        datasets.web = {
          src.from = "web-splits";
          prepare = {
            shards = "files";
            copyDatasets = [ "web-tokenizer" ];
            directoryPath = ./datasets/web/tokens;
            drop = [
              "train.*"
              "validation.*"
            ];
            commands = "python encode.py";
          };
        };

        datasets.ablation-splits = {
          src = ./datasets/sample/data;
          prepare = {
            directoryPath = ./datasets/ablation/split;
            drop = [ "*.jsonl" ];
            commands = "python split.py";
          };
          checks.disjoint = "premise";
        };

        datasets.ablation-clean = {
          src.from = "ablation-splits";
          prepare = {
            configurations = {
              all.shortest = 0;
              longer.shortest = 25;
              longest.shortest = 31;
            };
            directoryPath = ./datasets/ablation/clean;
            drop = [ "train.jsonl" ];
            commands = "python clean.py";
          };
        };

        datasets.ablation-tokens = {
          src.from = "ablation-clean";
          prepare = {
            directoryPath = ./datasets/ablation/tokens;
            drop = [
              "tokenizer.json"
              "train.*"
            ];
            commands = "python encode.py";
          };
        };

        trainings.ablation = {
          copyDatasets = [
            "ablation-tokens"
            "ablation-splits"
          ];
          directoryPath = ./datasets/ablation/model;
          drop = [ "metrics.json" ];
          commands = "python train.py";
        };

        datasets.captions.src = ./datasets/sample/data;

        datasets.mixed.prepare = {
          copyDatasets = [
            "pretrain-clean"
            "captions"
          ];
          directoryPath = ./datasets/mixed;
          drop = [ "mixed.jsonl" ];
          commands = "python blend.py";
        };

        datasets.images-drawn.prepare = {
          pythonPackages = [ "pillow" ];
          directoryPath = ./datasets/images/draw;
          env.COUNT = "60";
          drop = [ "*/*.jpg" ];
          commands = "python draw.py";
        };

        datasets.images = {
          src.from = "images-drawn";
          prepare = {
            pythonPackages = [ "pillow" ];
            directoryPath = ./datasets/images/pack;
            env.SIZE = "224";
            drop = [ "*.parquet" ];
            commands = "python pack.py";
          };
        };

        datasets.speech-clips.prepare = {
          directoryPath = ./datasets/speech/synthesize;
          env.COUNT = "40";
          drop = [
            "clips"
            "metadata.csv"
          ];
          commands = "python synthesize.py";
        };

        datasets.speech = {
          src.from = "speech-clips";
          prepare = {
            packages = [ "sox" ];
            directoryPath = ./datasets/speech/pack;
            env.RATE = "16000";
            drop = [ "*.tar" ];
            commands = "python pack.py";
          };
        };

        datasets.smollm2-tokenizer.src = {
          model = "HuggingFaceTB/SmolLM2-135M-Instruct";
          rev = "12fd25f77366fa6b3b4b768ec3050bf629380bac";
          files = {
            "tokenizer.json" = "sha256-nKms3bZSWhlOyKx6h/JPu6cjKpoV/6GvDBIk/NiI5Hw=";
            "tokenizer_config.json" = "sha256-Tsd9RPYu/rONfgRKHbMY9qk5Q4QlMS36MzuDgtutmN8=";
          };
        };

        datasets.chat = {
          src = ./datasets/chat/data;
          prepare = {
            copyDatasets = [ "smollm2-tokenizer" ];
            directoryPath = ./datasets/chat/script;
            env.SEQ_LEN = "1024";
            drop = [ "." ];
            commands = "python encode.py";
          };
        };

        datasets.preferences = {
          src = ./datasets/preferences/data;
          prepare = {
            copyDatasets = [ "smollm2-tokenizer" ];
            directoryPath = ./datasets/preferences/script;
            env.SEQ_LEN = "1024";
            drop = [ "." ];
            commands = "python encode.py";
          };
        };
      };
    in
    own
    // import ./prepare/own-outputs.nix own
    // {
      lib = { inherit mkFlake; };

      checks = builtins.mapAttrs (
        system: outputs:
        own.checks.${system}
        // {
          inherit (outputs.datasets) sample;
          inherit (outputs._flakemill.environment) unitTests;
        }
      ) own.legacyPackages;
    };
}
